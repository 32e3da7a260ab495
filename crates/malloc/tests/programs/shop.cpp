// Leaks sessions, keeps a catalogue, and has a report in memory for a moment.
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Session {
    char basket[2000];
};

auto &sessions = *new std::vector<Session *>;
auto &catalogue = *new std::map<int, std::string>;

void open_session() { sessions.push_back(new Session); }

void load_catalogue() {
    for (int item = 0; item < 100000; item++) catalogue[item] = std::string(900, 'x');
}

size_t write_report() {
    std::vector<std::unique_ptr<char[]>> pages;
    while (pages.size() < 100000) pages.emplace_back(new char[4000]);
    return pages.size();
}

int main() {
    load_catalogue();
    while (sessions.size() < 100000) open_session();
    std::printf("%zu pages\n", write_report());
}
