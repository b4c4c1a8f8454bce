// A program for the viewer's tests: a class, a cycle, a function with two callers, and a loop.
// It takes the number of orders, and how many items each has.
#include <cstdlib>

struct Basket {
    volatile long total;
    void add(int items);
};

void Basket::add(int items)
{
    for (int i = 0; i < items; i++)
        total = total + i; // the hot line
}

extern "C" {
void pong(int depth);

void ping(int depth)
{
    if (depth)
        pong(depth - 1);
}

void pong(int depth)
{
    if (depth)
        ping(depth - 1);
}

void order(Basket *basket, int items)
{
    basket->add(items);
    ping(4);
}

void restock(Basket *basket)
{
    basket->add(5000);
}
}

int main(int, char **argv)
{
    Basket basket = {};
    int orders = atoi(argv[1]), items = atoi(argv[2]);
    for (int i = 0; i < orders; i++)
        order(&basket, items);
    restock(&basket);
}
