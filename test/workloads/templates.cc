// Many seconds of varied work for a C++ compiler.
#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#if !defined(STAGES)
#define STAGES 250
#endif

// Its templates alone take seconds, which a short run has no time for.
#if STAGES < 100
#define MATCHES(text) (text).size()
#else
#include <regex>
#define MATCHES(text) std::regex_match(text, std::regex("a+"))
#endif

template <int N>
struct Stage {
  static size_t run(const std::string &text) {
    std::unordered_map<int, std::vector<Stage>> groups;
    std::set<Stage *> seen;
    std::function<size_t()> count = [&] { return groups[N].size() + seen.size(); };
    seen.insert(&groups[N].emplace_back());
    return count() + MATCHES(text) + Stage<N - 1>::run(text);
  }
};

template <>
struct Stage<0> {
  static size_t run(const std::string &) { return 0; }
};

int main() { return Stage<STAGES>::run("aa") > 0; }
