/* fuzz.h: what the fuzzers share. A failed CHECK, a sanitizer's report or a hang is a finding. */
#ifndef FUZZ_H
#define FUZZ_H

#include "base/bytes.h"
#include "check.h"
#include "vector/vector.h"

/* Hands out bytes from the front, and zeros once they run out. */
typedef struct {
    const uint8_t *data;
    size_t bytes;
} Bytes;

/* Each fuzzer defines these two. The first passes valid inputs to keep_seed. */
void make_seeds(uint64_t *seed);
void fuzz(Bytes input);

void keep_seed(const void *data, size_t bytes);

/* Emptied after each input, when nothing else may be left on its budget either. */
extern DmArena fuzz_arena;

/* Below `count`, which is at most 256. */
uint32_t take_choice(Bytes *input, uint32_t count);

/* A seed for next_random, so that an input always gets the same treatment. */
uint64_t seed_from(Bytes input);

/* The work may raise DM_OUT_OF_MEMORY, or one of the SQLSTATEs in `refusals`. */
bool attempt(void (*work)(void *), void *argument, const char *refusals);

/* Checks a vector against the rules of vector.h, and reads all that it points to. */
void check_vector(const DmVector *vector, uint32_t count);

/* `selection` picks `count` rows of `whole`. */
void check_same_rows(const DmVector *part, const DmVector *whole, const DmRow *selection,
                     uint32_t count);

/* libFuzzer's side. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t most_bytes);

#endif
