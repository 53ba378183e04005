// Panics that run destructors and are caught, also at the end of a thread.
use std::panic;

struct Guard(u32);

impl Drop for Guard {
    fn drop(&mut self) {
        println!("dropped {}", self.0);
    }
}

#[inline(never)]
fn descend(depth: u32, items: &[u32]) -> u32 {
    let _guard = Guard(depth);
    match depth {
        0 => items[items.len() / 2 + 2],
        5 => panic!("five"),
        _ => descend(depth - 1, items) + 1,
    }
}

fn main() {
    panic::set_hook(Box::new(|_| println!("panicked")));
    for depth in 0..8 {
        let items: Vec<u32> = (0..depth * 2).collect();
        println!("{:?}", panic::catch_unwind(|| descend(depth, &items)).ok());
    }
    println!("{}", std::thread::spawn(|| descend(6, &[])).join().is_err());
}
