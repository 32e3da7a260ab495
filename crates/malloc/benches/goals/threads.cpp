// Four threads keep an index of words each, and replace its entries.
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

int main() {
    std::vector<std::thread> threads;
    while (threads.size() < 4) {
        threads.emplace_back([] {
            std::unordered_map<std::string, std::vector<int>> index;
            for (int round = 0; round < 400000; round++) {
                std::string word = "a word of some length " + std::to_string(round * 7 % 20011);
                auto &places = index[word];
                places.push_back(round);
                if (places.size() > 4) index.erase(word);
            }
        });
    }
    for (auto &thread : threads) thread.join();
}
