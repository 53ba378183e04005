// Writes a JSON document member by member. The members of the outermost object, and theirs, get a
// line each; what lies deeper stays on its line. So a list of objects reads like a table.
#pragma once

#include "base/buf.h"

// Start with only `buf` set.
struct hw_json {
    struct hw_buf *buf;
    unsigned depth;   // the objects and lists that are open
    bool needs_comma; // the innermost of them has a member
};

// Each `key` is a literal that needs no escapes. It is NULL in a list, and for the document itself.
void hw_json_open_object(struct hw_json *json, const char *key);
void hw_json_close_object(struct hw_json *json);
void hw_json_open_list(struct hw_json *json, const char *key);
void hw_json_close_list(struct hw_json *json);

// A `text` of NULL is written as null.
void hw_json_text(struct hw_json *json, const char *key, const char *text);
void hw_json_number(struct hw_json *json, const char *key, uint64_t number);
void hw_json_bool(struct hw_json *json, const char *key, bool value);
// `format` is printf's, such as "%.3f".
void hw_json_real(struct hw_json *json, const char *key, const char *format, double number);
// As a hex string, because JSON's readers round large numbers.
void hw_json_address(struct hw_json *json, const char *key, uint64_t address);
