// Whose code a method of the JVM is.
#include <fnmatch.h>

#include "src/profiling/runtimes/runtime.h"

// The classes that a JVM makes up, as for lambdas, have no file.
static bool is_java(const struct named_frame *frame) {
  return frame->is_language &&
         (*frame->file
              ? names_match(frame->file, PATTERNS(".java$", ".kt$", ".scala$", ".groovy$", ".clj$"))
              : strchr(frame->function, '.') != NULL);
}

// A trace does not say which jar a class came from. These are the makers of common ones.
static enum frame_owner owner_of(const struct named_frame *frame) {
  const char *name = frame->function;
  if (names_match(name, PATTERNS("^java.", "^javax.", "^jdk.", "^sun.", "^com.sun.", "^kotlin.",
                                 "^scala.", "^clojure.", "^groovy.", "^org.codehaus.groovy.")))
    return OWNER_SYSTEM;
  return names_match(
             name,
             PATTERNS("^akka.", "^ch.qos.", "^com.amazonaws.", "^com.fasterxml.", "^com.google.",
                      "^com.mysql.", "^com.zaxxer.", "^io.grpc.", "^io.micrometer.",
                      "^io.micronaut.", "^io.netty.", "^io.opentelemetry.", "^io.quarkus.",
                      "^io.undertow.", "^io.vertx.", "^jakarta.", "^kotlinx.", "^net.bytebuddy.",
                      "^okhttp3.", "^okio.", "^org.apache.", "^org.bouncycastle.", "^org.eclipse.",
                      "^org.glassfish.", "^org.gradle.", "^org.h2.", "^org.hibernate.",
                      "^org.jboss.", "^org.json.", "^org.junit.", "^org.openjdk.",
                      "^org.postgresql.", "^org.slf4j.", "^org.springframework.", "^org.testng.",
                      "^org.yaml.", "^reactor.", "^software.amazon.", "^worker.org.gradle."))
             ? OWNER_LIBRARY
             : OWNER_USER;
}

// Of com.example.shop.Cart.add it is "com.example", and of shop.Cart.add "shop". Zero with no
// package.
static size_t vendor_length(const char *name) {
  enum { MAX_DOMAIN_BYTES = 3 };
  const char *method = strrchr(name, '.'), *first = strchr(name, '.');
  if (first == method) return 0;
  const char *second = strchr(first + 1, '.');
  return (second != method && first - name <= MAX_DOMAIN_BYTES ? second : first) - name;
}

// The body of a lambda is a method, such as Cart.lambda$add$3. Kotlin and Scala have their own
// forms.
static size_t unnumbered_length(const char *name) {
  const char *method = strrchr(name, '.');
  if (!method || !names_match(method, PATTERNS("^.lambda", "$lambda", "$anonfun"))) return 0;
  size_t length = strlen(name);
  while (strchr("0123456789", name[length - 1])) length--;
  return name[length] && strchr("$-", name[length - 1]) ? length - 1 : 0;
}

static const char *find_main(const char *program, const char *arguments, struct buffer *scratch) {
  if (strcmp(program, "java") != 0) return NULL;
  for (size_t length; *arguments; arguments += length + strspn(arguments + length, " ")) {
    length = strcspn(arguments, " ");
    const char *word = buffer_format(scratch, "%.*s", (int)length, arguments);
    if (!strcmp(word, "-jar")) break;
    if (!fnmatch("+([a-z_0-9.]).[A-Z]*", word, FNM_EXTMATCH) && !strchr(word, '/'))
      return buffer_append_format(scratch, ".main");
  }
  return NULL;
}

const struct runtime_names hotspot_names = {
    .own_modules = PATTERNS("/libjvm.so", "/libjli.so", "/libjava.so", "/libnio.so"),
    .bundled_glob = "*/@(jre|*jdk*)/lib/*",
    .wait_rules = hotspot_wait_rules,
    .duties = &hotspot_duties,
    .unnumbered_length = unnumbered_length,
    .has_frame = is_java,
    .owner_of = owner_of,
    .vendor_length = vendor_length,
    .main_functions = PATTERNS(".main$"),
    .find_main = find_main,
};
