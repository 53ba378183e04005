/* The rewriter copies .text, puts the descriptor behind it, and writes the unwind records anew. */
SECTIONS {
    . = 0x1000;
    .text : {
        *(.text .text.* .rodata .rodata.*)
        . = ALIGN(64);
        HIDDEN(descriptor = .);
    }
    .eh_frame : { *(.eh_frame) }
    .data : { *(.data .data.* .bss .bss.*) }
}
ASSERT(SIZEOF(.data) == 0, "the run-time part may have no variables and no relocations")
