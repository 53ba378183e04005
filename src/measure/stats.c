#include "measure/stats.h"

#include "base/sort.h"

#include <math.h>

enum { FIRST_LOOK = 6, LEAST_TO_TRIM = 10, TRIMMED_PART = 5 };

static const double EARLY_RISK = 0.01, LAST_RISK = 0.03;
static const double USUAL_PRECISION = 0.01;
static const double SHARE_OF_EFFECT = 0.25; // the precision that is enough for a large effect

static int compare_reals(const void *a, const void *b)
{
    return HW_COMPARE(*(const double *)a, *(const double *)b);
}

double hw_median(hw_real_vec *values)
{
    hw_sort_with(values, compare_reals);
    return (values->at[(values->count - 1) / 2] + values->at[values->count / 2]) / 2;
}

// The values that are left out at each end.
static size_t cut_of(size_t count)
{
    return count < LEAST_TO_TRIM ? 0 : count / TRIMMED_PART;
}

double hw_trimmed_mean(hw_real_vec *values)
{
    hw_sort_with(values, compare_reals);
    size_t cut = cut_of(values->count), kept = values->count - 2 * cut;
    double sum = 0;
    HW_EACH_OF (value, values->at + cut, kept)
        sum += *value;
    return sum / (double)kept;
}

// The chance that |t| is below sqrt(freedom) * tan(angle), which is a finite series.
static double student_within(double angle, size_t freedom)
{
    double squared = cos(angle) * cos(angle), term = freedom % 2 ? cos(angle) : 1, sum = 0;
    for (size_t k = freedom % 2 + 2; k <= freedom; k += 2) {
        sum += term;
        term *= squared * (double)(k - 1) / (double)k;
    }
    return freedom % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double hw_student_limit(double risk, size_t freedom)
{
    double low = 0, high = M_PI_2;
    while (high - low > 1e-7) {
        double middle = (low + high) / 2;
        *(student_within(middle, freedom) < 1 - risk ? &low : &high) = middle;
    }
    return sqrt((double)freedom) * tan(high);
}

// Half the width of the interval of the trimmed mean of sorted values.
static double margin_of(const hw_real_vec *values, double risk)
{
    size_t cut = cut_of(values->count), kept = values->count - 2 * cut;
    double least = values->at[cut], most = values->at[cut + kept - 1], sum = 0, squares = 0;
    HW_EACH (value, values) {
        double winsorized = fmin(fmax(*value, least), most) - least;
        sum += winsorized;
        squares += winsorized * winsorized;
    }
    double spread = fmax(squares - sum * sum / (double)values->count, 0);
    return hw_student_limit(risk, kept - 1) * sqrt(spread / (double)(kept * (kept - 1)));
}

static bool meets(struct hw_goal goal, double mean, double margin)
{
    if (goal.threshold && fabs(mean - log(goal.threshold)) <= margin)
        return false;
    return margin <= (goal.precision ?: fmax(USUAL_PRECISION, SHARE_OF_EFFECT * fabs(mean)));
}

struct hw_estimate hw_estimate(hw_real_vec *logs, struct hw_goal goal, bool is_last)
{
    double count = (double)logs->count, mean = hw_trimmed_mean(logs), margin = INFINITY;
    if (logs->count >= FIRST_LOOK) // these shares add up to 1
        margin = margin_of(logs, EARLY_RISK * (FIRST_LOOK - 1) / (count * (count - 1)));
    bool is_clear = meets(goal, mean, margin);
    if (is_last && !is_clear)
        margin = margin_of(logs, LAST_RISK);
    return (struct hw_estimate){exp(mean), exp(mean - margin), exp(mean + margin), is_clear};
}
