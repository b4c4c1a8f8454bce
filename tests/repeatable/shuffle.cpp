// Sorts numbers from the system's source of chance, as strings.
#include <algorithm>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

int main()
{
    std::random_device device;
    std::vector<std::string> words(2000 * std::thread::hardware_concurrency());
    for (auto &word : words)
        word = std::to_string(device()) + std::string(device() % 300, 'x');
    std::sort(words.begin(), words.end());
    std::cout << words.front() << '\n';
}
