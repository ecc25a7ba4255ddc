#define VALUE 8
