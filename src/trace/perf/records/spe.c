// A record is a run of packets up to an End or a Timestamp. A packet is a header, whose bits 4 and
// 5 give the size of the payload, and before it perhaps a byte that extends its index.
#include "trace/perf/records/spe.h"

enum { END = 0x01, TIMESTAMP = 0x71 };
enum { ADDRESS_PC, ADDRESS_TARGET, ADDRESS_PREVIOUS_TARGET = 4 };
enum { CLASS_BRANCH = 2, EVENT_NOT_TAKEN = 1 << 6, EVENT_MISPREDICTED = 1 << 7 };

static bool is_extension(uint8_t byte)
{
    return (byte & 0xfc) == 0x20;
}

static size_t payload_size(uint8_t header)
{
    return header < 0x40 ? 0 : (size_t)1 << (header >> 4 & 3);
}

// The top byte holds the exception level instead.
static uint64_t address_of(uint64_t payload)
{
    return (uint64_t)((int64_t)(payload << 8) >> 8);
}

static void take_packet(struct hw_spe_record *record, uint8_t header, unsigned index,
                        uint64_t payload)
{
    if (header == TIMESTAMP) {
        record->ticks = payload;
    } else if ((header & 0xf8) == 0xb0) {
        if (index == ADDRESS_PC)
            record->pc = address_of(payload);
        else if (index == ADDRESS_TARGET)
            record->target = address_of(payload);
        else if (index == ADDRESS_PREVIOUS_TARGET)
            record->previous_target = address_of(payload);
    } else if ((header & 0xfc) == 0x64) {
        record->context = (uint32_t)payload;
    } else if ((header & 0xfc) == 0x48) {
        record->is_branch = (header & 3) == CLASS_BRANCH;
    } else if ((header & 0xcf) == 0x42) {
        record->is_not_taken = payload & EVENT_NOT_TAKEN;
        record->is_mispredicted = payload & EVENT_MISPREDICTED;
    }
}

// Completes the decoder's packet, and gives where its header is. NULL if the bytes run out first.
static const uint8_t *fill_packet(struct hw_spe_decoder *decoder, struct hw_cursor *bytes)
{
    uint8_t *packet = decoder->packet;
    while (hw_cursor_left(bytes)) {
        packet[decoder->packet_size++] = hw_cursor_u8(bytes);
        size_t header_size = 1 + is_extension(packet[0]);
        if (decoder->packet_size >= header_size &&
            decoder->packet_size == header_size + payload_size(packet[header_size - 1])) {
            decoder->packet_size = 0;
            return &packet[header_size - 1];
        }
    }
    return NULL;
}

bool hw_spe_next(struct hw_spe_decoder *decoder, struct hw_cursor *bytes,
                 struct hw_spe_record *record)
{
    for (const uint8_t *header; (header = fill_packet(decoder, bytes));) {
        unsigned index = (*header & 7u) | (header > decoder->packet ? (header[-1] & 3u) << 3 : 0);
        uint64_t payload = 0;
        memcpy(&payload, header + 1, payload_size(*header));
        take_packet(&decoder->record, *header, index, payload);
        if (*header == END || *header == TIMESTAMP) {
            *record = decoder->record;
            decoder->record = (struct hw_spe_record){0};
            if (record->pc)
                return true;
        }
    }
    return false;
}

uint16_t hw_spe_entries(const struct hw_spe_record *record, uint64_t entries[static 6])
{
    uint64_t target = record->is_not_taken ? record->pc + 4 : record->target;
    if (!record->is_branch || !target)
        return 0;
    const uint64_t stack[6] = {record->pc, target, record->is_mispredicted, HW_UNKNOWN_SOURCE,
                               record->previous_target};
    memcpy(entries, stack, sizeof stack);
    return record->previous_target ? 2 : 1;
}

struct hw_clock hw_clock_parse(struct hw_cursor time_conv)
{
    struct hw_clock clock;
    clock.shift = hw_cursor_u64(&time_conv) % 64;
    clock.multiplier = hw_cursor_u64(&time_conv);
    clock.zero = hw_cursor_u64(&time_conv);
    clock.epoch = hw_cursor_u64(&time_conv);
    clock.mask = hw_cursor_u64(&time_conv);
    bool wraps = hw_cursor_u16(&time_conv) >> 8;
    if (!wraps) {
        clock.epoch = 0;
        clock.mask = UINT64_MAX;
    }
    return clock;
}

uint64_t hw_clock_time(const struct hw_clock *clock, uint64_t ticks)
{
    unsigned __int128 unwrapped = clock->epoch + ((ticks - clock->epoch) & clock->mask);
    return clock->zero + (uint64_t)(unwrapped * clock->multiplier >> clock->shift);
}
