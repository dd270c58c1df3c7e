// Four workers serve requests, and each keeps a session that it never drops.
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

struct Session {
  std::string user;
  std::vector<std::string> pages;
};

static void serve() {
  std::unordered_map<long, std::unique_ptr<Session>> sessions;
  for (long id = 0; usleep(500) == 0; id++) {
    std::string request(3000 + id % 5000, 'r');
    auto session = std::make_unique<Session>();
    session->user = request.substr(0, 40);
    for (long page = 0; page < 6; page++)
      session->pages.push_back(request.substr(0, 100 + id * page % 900));
    sessions[id] = std::move(session);
  }
}

int main() {
  for (int i = 0; i < 4; i++) std::thread(serve).detach();
  std::puts("ready");
  std::fflush(stdout);
  pause();
}
