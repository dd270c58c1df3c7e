// Many seconds of varied work for a C++ compiler.
#include <functional>
#include <regex>
#include <set>
#include <unordered_map>

template <int N>
struct Stage {
  static size_t run(const std::string &text) {
    std::unordered_map<int, std::vector<Stage>> groups;
    std::set<Stage *> seen;
    std::function<size_t()> count = [&] { return groups[N].size() + seen.size(); };
    seen.insert(&groups[N].emplace_back());
    return count() + std::regex_match(text, std::regex("a+")) + Stage<N - 1>::run(text);
  }
};

template <>
struct Stage<0> {
  static size_t run(const std::string &) { return 0; }
};

#if !defined(STAGES)
#define STAGES 250
#endif

int main() { return Stage<STAGES>::run("aa") > 0; }
