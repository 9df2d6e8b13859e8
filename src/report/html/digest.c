#include "report/html/digest.h"

#include <math.h>

#include "base/util.h"

enum { BLOCK = 64, ROUNDS = 64, WORDS = 8 };

struct sha256 {
    uint32_t state[WORDS], constants[ROUNDS];
};

static uint32_t fraction_bits(double number)
{
    return (uint32_t)ldexp(number - floor(number), 32);
}

/* FIPS 180-4 defines both tables by the roots of the first primes. */
static void start(struct sha256 *hash)
{
    for (unsigned number = 2, found = 0; found < ROUNDS; number++) {
        unsigned divisor = 2;
        while (number % divisor) divisor++;
        if (divisor < number) continue;
        if (found < WORDS) hash->state[found] = fraction_bits(sqrt(number));
        hash->constants[found++] = fraction_bits(cbrt(number));
    }
}

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

static void compress(struct sha256 *hash, const unsigned char *block)
{
    uint32_t w[ROUNDS] = {0}, v[WORDS];
    for (size_t i = 0; i < BLOCK; i++) w[i / 4] = w[i / 4] << 8 | block[i];
    for (size_t i = BLOCK / 4; i < ROUNDS; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    memcpy(v, hash->state, sizeof v);
    for (size_t i = 0; i < ROUNDS; i++) {
        uint32_t choice = (v[4] & v[5]) ^ (~v[4] & v[6]), majority = (v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]);
        uint32_t sum =
            v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) + choice + hash->constants[i] + w[i];
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[4] += sum;
        v[0] = sum + (rotate(v[1], 2) ^ rotate(v[1], 13) ^ rotate(v[1], 22)) + majority;
    }
    for (size_t i = 0; i < WORDS; i++) hash->state[i] += v[i];
}

static void put_base64(struct text *out, const uint32_t *words)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (unsigned first = 0; first < 32 * WORDS; first += 6) {
        unsigned digit = 0;
        for (unsigned bit = first; bit < first + 6; bit++)
            digit = digit << 1 | (bit < 32 * WORDS ? words[bit / 32] >> (31 - bit % 32) & 1 : 0);
        text_add(out, &digits[digit], 1);
    }
    text_put(out, "=");
}

void digest_put(struct text *out, const char *string)
{
    struct sha256 hash;
    start(&hash);
    size_t size = strlen(string), rest = size % BLOCK, tail_size = rest + 9 > BLOCK ? 2 * BLOCK : BLOCK;
    unsigned char tail[2 * BLOCK] = {0};
    for (size_t i = 0; i < rest; i++) tail[i] = (unsigned char)string[size - rest + i];
    tail[rest] = 0x80;
    for (size_t i = 0; i < 8; i++) tail[tail_size - 1 - i] = (unsigned char)((uint64_t)size * 8 >> 8 * i);
    for (size_t at = 0; at + BLOCK <= size; at += BLOCK) compress(&hash, (const unsigned char *)string + at);
    for (size_t at = 0; at < tail_size; at += BLOCK) compress(&hash, tail + at);
    put_base64(out, hash.state);
}
