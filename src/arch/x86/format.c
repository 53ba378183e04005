// Assembly text in AT&T syntax, from Zydis.
#include "arch/x86/operands.h"
#include "arch/x86/x86.h"

static bool format_att(struct hw_code code, char *line, size_t line_size)
{
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    const ZydisFormatterProperty paddings[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                               ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                               ZYDIS_FORMATTER_PROP_IMM_PADDING};
    HW_EACH_OF (padding, paddings, HW_COUNT(paddings))
        ZydisFormatterSetProperty(&formatter, *padding, ZYDIS_PADDING_DISABLED);

    struct hw_decoded decoded;
    hw_decode_operands(code, 0, &decoded);
    return decoded.insn.length &&
           ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &decoded.insn, decoded.operands,
                                                        decoded.insn.operand_count_visible, line,
                                                        line_size, code.address, NULL));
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
