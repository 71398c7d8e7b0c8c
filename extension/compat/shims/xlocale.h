/* A PostgreSQL that was built on glibc before 2.26, as conda-forge's are, includes this header. */
#include <locale.h>
