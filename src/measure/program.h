#pragma once

// The file that execvp() would run for `name`, to be freed; or NULL.
char *hw_find_program(const char *name);
