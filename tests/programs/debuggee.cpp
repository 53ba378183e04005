// The same for C++: methods in a namespace, a template and a lambda.
#include <stdio.h>
#include <stdlib.h>

namespace shop
{
struct Item {
    long price;
    long cost(long count) const
    {
        return price * count + *tax;
    }
    const long *volatile tax;
};

template <typename T> class Cart
{
  public:
    __attribute__((noinline)) T add(const Item &item, int count);
    T total = 0;
};

template <typename T> T Cart<T>::add(const Item &item, int count)
{
    for (int i = 0; i < count; i++)
        total += item.cost(i); // loop_body
    return total;
}
} // namespace shop

int main(int argc, char **argv)
{
    static const long tax = 3;
    shop::Cart<long> cart;
    auto buy = [&](int round) __attribute__((noinline))
    {
        shop::Item item{round, argc > 1 && round == atoi(argv[1]) ? nullptr : &tax};
        return cart.add(item, argc + round % 3) + 1;
    };
    for (int round = 0; round < 20; round++)
        buy(round);
    printf("%ld\n", cart.total);
}
