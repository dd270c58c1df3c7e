#include "src/tracing/socket_address.h"

#include <linux/vm_sockets.h>
#include <netinet/in.h>

#include "test/unit/unit.h"

TEST(each_form_has_its_family) {
  const struct {
    const char *name;
    int family;
  } forms[] = {{"/run/a:1", AF_UNIX},    {"relative", AF_UNIX}, {"@a:1", AF_UNIX},
               {"127.0.0.1:1", AF_INET}, {"[::1]:1", AF_INET6}, {"vsock://-1:9", AF_VSOCK}};
  struct socket_address address;
  struct error error;
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    assert_true(socket_address_parse(forms[i].name, &address, &error));
    assert_int_equal(address.storage.ss_family, forms[i].family);
  }
  assert_int_equal(((struct sockaddr_vm *)&address.storage)->svm_cid, VMADDR_CID_ANY);
}

TEST(a_bad_name_gets_its_remedy) {
  char name[200] = "";
  struct socket_address address;
  struct error error;
  assert_false(socket_address_parse(memset(name, 'a', 199), &address, &error));
  assert_contains(error.message, "shorter");
  assert_false(socket_address_parse("127.0.0.1:70000", &address, &error));
  assert_contains(error.message, "65535");
  assert_false(socket_address_parse("vsock://x", &address, &error));
  assert_contains(error.message, "CID:PORT");
}
