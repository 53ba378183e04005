// The library's remedies, in the words of the command line.
#include "base/remedy.h"
#include "cli.h"

static const struct {
    enum hw_remedy remedy;
    const char *flag; // the hint is only for commands that have it; NULL if it is for all
    const char *text;
} hints[] = {
    // clang-format off
    {HW_REMEDY_BINARY, "binary", "--binary names the binary"},
    {HW_REMEDY_BUILD_ID, "build-id", "--build-id names the object to keep"},
    {HW_REMEDY_CONVERT, NULL, "`hotweld convert` turns any profile, given its binary, into fdata or YAML"},
    {HW_REMEDY_DEBUG_FILE, "debug-file", "--debug-file names a separate debug file"},
    {HW_REMEDY_FUNCTION_ORDER, "function-order", "--function-order writes an order for the linker instead"},
    {HW_REMEDY_INFER, NULL, "`hotweld convert --infer` turns samples into branches"},
    {HW_REMEDY_INSPECT, NULL, "`hotweld inspect` lists the processes and objects of a recording"},
    {HW_REMEDY_ITRACE, NULL, "`hotweld convert --itrace=i100usl` has perf make a branch stack every 100 microseconds"},
    {HW_REMEDY_MERGE, NULL, "`hotweld merge` adds up profiles"},
    {HW_REMEDY_NO_DAEMONS, "no-daemons", "--no-daemons ends the recording with the command"},
    {HW_REMEDY_PID, "pid", "--pid chooses one process"},
    {HW_REMEDY_PLAIN_SAMPLES, "ba", "--ba takes the plain samples of any recording"},
    {HW_REMEDY_PROFILE, "p", "give a profile with -p, and the program as the argument"},
    {HW_REMEDY_REMAP, NULL, "`hotweld remap` carries a profile to another build"},
    {HW_REMEDY_OLD_BINARY, NULL, "`hotweld remap` and `hotweld optimize` take the build that ran as --old-binary"},
    {HW_REMEDY_SKIP_FUNCS, "skip-funcs", "--skip-funcs leaves functions alone"},
    {HW_REMEDY_SYMFS, "symfs", "--symfs names another root for the paths in a recording"},
    {HW_REMEDY_YAML, "w", "for YAML, use -w or --profile-format=yaml"},
    {HW_REMEDY_ALLOW_EMPTY, "allow-empty", "--allow-empty goes on all the same"},
    {HW_REMEDY_IGNORE_BUILD_ID, "ignore-build-id", "--ignore-build-id turns this check off"},
    {HW_REMEDY_FIGURE, "throughput", "--throughput and --latency compare a figure that a load generator prints"},
    {HW_REMEDY_ALLOW_SHORT, "allow-short", "--allow-short times it all the same"},
    {HW_REMEDY_IGNORE_FAILURE, "ignore-failure", "--ignore-failure accepts any exit status that stays the same"},
    {HW_REMEDY_IGNORE_OUTPUT, "ignore-output", "--ignore-output times it without checking the output"},
    // clang-format on
};

void cli_say_hints(struct cli *cli, unsigned remedies)
{
    HW_EACH_OF (hint, hints, HW_COUNT(hints))
        if (remedies & hint->remedy && (!hint->flag || cli_has_flag(cli, hint->flag)))
            fprintf(stderr, "hotweld: hint: %s\n", hint->text);
}
