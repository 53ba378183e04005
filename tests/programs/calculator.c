// Makes up as many arithmetic expressions as its argument says, parses and evaluates them.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned long seed = 1;

static unsigned pick(unsigned limit)
{
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return (unsigned)(seed >> 33) % limit;
}

static char *invent(char *out, int depth)
{
    if (depth == 0 || pick(4) == 0)
        return out + sprintf(out, "%u", pick(1000));
    *out++ = '(';
    out = invent(out, depth - 1);
    *out++ = "+-*/%&|^"[pick(8)];
    out = invent(out, depth - 1);
    *out++ = ')';
    return out;
}

static unsigned long apply(char symbol, unsigned long left, unsigned long right)
{
    switch (symbol) {
    case '+':
        return left + right;
    case '-':
        return left - right;
    case '*':
        return left * right;
    case '/':
        return right ? left / right : 0;
    case '%':
        return right ? left % right : 0;
    case '&':
        return left & right;
    case '|':
        return left | right;
    case '^':
        return left ^ right;
    default:
        fprintf(stderr, "unknown operator %c\n", symbol);
        exit(1);
    }
}

static unsigned long evaluate(const char **text)
{
    unsigned long value = 0;
    if (**text != '(') {
        while (isdigit((unsigned char)**text))
            value = 10 * value + (unsigned long)(*(*text)++ - '0');
        return value;
    }
    ++*text;
    value = evaluate(text);
    char symbol = *(*text)++;
    value = apply(symbol, value, evaluate(text));
    ++*text;
    return value;
}

int main(int argc, char **argv)
{
    unsigned long sum = 0;
    for (long rounds = argc > 1 ? atol(argv[1]) : 0; rounds > 0; rounds--) {
        char expression[2048];
        *invent(expression, 7) = '\0';
        for (int repeat = 0; repeat < 10; repeat++) {
            const char *text = expression;
            sum += evaluate(&text);
        }
    }
    printf("%lu\n", sum);
}
