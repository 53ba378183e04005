// Assembly text in AT&T syntax, from Zydis.
#include "arch/x86/x86.h"

#include <Zydis/Zydis.h>

static bool format_att(struct hw_code code, char *line, size_t line_size)
{
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    const ZydisFormatterProperty paddings[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                               ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                               ZYDIS_FORMATTER_PROP_IMM_PADDING};
    HW_EACH_OF (padding, paddings, HW_COUNT(paddings))
        ZydisFormatterSetProperty(&formatter, *padding, ZYDIS_PADDING_DISABLED);

    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.bytes, code.size, &insn, operands)) &&
           ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &insn, operands,
                                                        insn.operand_count_visible, line, line_size,
                                                        code.address, NULL));
}

void hw_x86_format(struct hw_code code, struct hw_buf *text)
{
    static const char *const lone_prefixes[] = {"lock", "int1", "xacquire", "xrelease"};
    char line[256];
    if (code.size == 1 && code.bytes[0] >> 2 == 0xf0 >> 2)
        hw_buf_puts(text, lone_prefixes[code.bytes[0] & 3]);
    else
        hw_buf_puts(text, format_att(code, line, sizeof line) ? line : "(bad)");
}
