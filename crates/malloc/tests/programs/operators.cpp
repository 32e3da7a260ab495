// Every form of `delete`, which between them take every form of `new`.
#include "forms.h"
#include <new>

using std::nothrow;

int main(int, char **arguments) {
    int form = atoi(arguments[1]);
    const std::align_val_t line{64};
    FORM(operator new(size), operator delete(block))
    FORM(operator new[](size), operator delete[](block))
    FORM(operator new(size), operator delete(block, size))
    FORM(operator new[](size), operator delete[](block, size))
    FORM(operator new(size, nothrow), operator delete(block, nothrow))
    FORM(operator new[](size, nothrow), operator delete[](block, nothrow))
    FORM(operator new(size, line), operator delete(block, line))
    FORM(operator new[](size, line), operator delete[](block, line))
    FORM(operator new(size, line), operator delete(block, size, line))
    FORM(operator new[](size, line), operator delete[](block, size, line))
    FORM(operator new(size, line, nothrow), operator delete(block, line, nothrow))
    FORM(operator new[](size, line, nothrow), operator delete[](block, line, nothrow))
}
