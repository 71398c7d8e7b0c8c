#include "text.h"

#include <err.h>
#include <stdlib.h>

/* Most draws of a kind of word come from a few common ones. That skew gives a pattern such as
 * '%special%requests%' its selectivity of about one percent. */
typedef struct {
    const char *const *words;
    int64_t count;
    int64_t common_count; /* the first ones */
    int common_percent;
} Vocabulary;

/* clang-format off */
static const char *const nouns[] = {
    "packages", "requests", "accounts", "deposits", "foxes", "ideas", "theodolites", "pinto beans",
    "instructions", "dependencies", "excuses", "platelets", "asymptotes", "courts", "dolphins",
    "multipliers", "sauternes", "warthogs", "frets", "dinos", "attainments", "somas", "patterns",
    "forges", "braids", "hockey players", "frays", "warhorses", "dugouts", "notornis", "epitaphs",
    "pearls", "tithes", "waters", "orbits", "gifts", "sheaves", "depths", "sentiments", "decoys",
    "realms", "pains", "grouches", "escapades"};
static const char *const verbs[] = {
    "sleep", "wake", "are", "cajole", "haggle", "nag", "use", "boost", "affix", "detect",
    "integrate", "maintain", "nod", "was", "lose", "sublate", "solve", "thrash", "promise",
    "engage", "hinder", "print", "x-ray", "breach", "eat", "grow", "impress", "mold", "poach",
    "serve", "run", "dazzle", "snooze", "doze", "unwind", "kindle", "play", "hang", "believe",
    "doubt"};
static const char *const adjectives[] = {
    "special", "pending", "unusual", "express", "regular", "final", "ironic", "even", "bold",
    "silent", "furious", "sly", "careful", "blithe", "quick", "fluffy", "slow", "quiet",
    "ruthless", "thin", "close", "dogged", "daring", "brave", "stealthy", "permanent", "enticing",
    "idle", "busy"};
static const char *const adverbs[] = {
    "furiously", "slyly", "carefully", "blithely", "quickly", "fluffily", "sometimes", "always",
    "never", "slowly", "quietly", "ruthlessly", "thinly", "closely", "doggedly", "daringly",
    "bravely", "stealthily", "permanently", "enticingly", "idly", "busily", "regularly", "finally",
    "ironically", "evenly", "boldly", "silently"};
static const char *const prepositions[] = {
    "about", "above", "according to", "across", "after", "against", "along", "alongside of",
    "among", "around", "at", "atop", "before", "behind", "beneath", "beside", "besides", "between",
    "beyond", "by", "despite", "during", "except", "for", "from", "in place of", "inside",
    "instead of", "into", "near", "of", "on", "outside", "over", "past", "since", "through",
    "throughout", "to", "toward", "under", "until", "up", "upon", "without", "with", "within"};
static const char *const auxiliaries[] = {
    "do", "may", "might", "shall", "will", "would", "can", "could", "should", "ought to", "must",
    "will have to", "shall have to", "could have to", "should have to", "must have to", "need to",
    "try to"};
static const char *const terminators[] = {".", ";", ":", "?", "!", "--"};

/* The grammar. N, V and P are noun, verb and prepositional phrases; small letters are words.
 * A form that is listed twice is twice as likely. */
static const char *const sentences[] = {"NVt", "NVt", "NVPt", "NVPt", "NVNt", "NVNt", "NPVNt",
                                        "NPVPt"};
static const char *const noun_phrases[] = {"n", "jn", "jn", "j,jn", "djn", "djn", "djn", "djn"};
static const char *const verb_phrases[] = {"v", "v", "v", "v", "xv", "vd", "vd", "vd", "vd", "xvd"};
/* clang-format on */

static const Vocabulary vocabularies[] = {
    ['n'] = {nouns, COUNT(nouns), 4, 45},
    ['v'] = {verbs, COUNT(verbs), 8, 70},
    ['j'] = {adjectives, COUNT(adjectives), 10, 80},
    ['d'] = {adverbs, COUNT(adverbs), 6, 85},
    ['p'] = {prepositions, COUNT(prepositions), 10, 75},
    ['x'] = {auxiliaries, COUNT(auxiliaries), 1, 0},
    ['t'] = {terminators, COUNT(terminators), 1, 90},
};

typedef struct {
    Text text;
    size_t capacity;
    Random random;
} Writer;

static void append(Writer *writer, const char *word)
{
    for (; *word && writer->text.length < writer->capacity; word++)
        writer->text.bytes[writer->text.length++] = *word;
}

static void append_word(Writer *writer, char kind)
{
    const Vocabulary *vocabulary = &vocabularies[(int) kind];
    int64_t choices = random_between(&writer->random, 1, 100) <= vocabulary->common_percent
                          ? vocabulary->common_count
                          : vocabulary->count;
    if (kind != 't')
        append(writer, " ");
    append(writer, vocabulary->words[random_between(&writer->random, 0, choices - 1)]);
}

static void expand(Writer *writer, const char *form)
{
    for (; *form; form++) {
        if (*form == 'N') {
            expand(writer, PICK(&writer->random, noun_phrases));
        } else if (*form == 'V') {
            expand(writer, PICK(&writer->random, verb_phrases));
        } else if (*form == 'P') {
            append_word(writer, 'p');
            append(writer, " the");
            expand(writer, "N");
        } else if (*form == ',') {
            append(writer, ",");
        } else {
            append_word(writer, *form);
        }
    }
}

Text text_generate(Random random, size_t length)
{
    Writer writer = {.text.bytes = malloc(length), .capacity = length, .random = random};
    if (!writer.text.bytes)
        err(EXIT_FAILURE, "could not allocate the text");
    while (writer.text.length < length)
        expand(&writer, PICK(&writer.random, sentences));
    return writer.text;
}
