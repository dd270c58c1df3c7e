// Where profiles go and what is said about them, by the flags and by OpenTelemetry's variables.
#pragma once

#include "src/base/error.h"
#include "src/base/vector.h"
#include "src/profiling/common/labels.h"

#define PROFILES_PATH "/v1development/profiles"
#define SERVICE_KEY "service.name"

struct push_pair {
  char *key, *value;
};

typedef VECTOR(struct push_pair) push_pairs;

struct push_settings {
  // The caller sets these, and zeroes the rest:
  const char *to;  // Null to take the variables'.
  struct labels labels;
  bool sends_command_lines;
  uint64_t retry_ms;  // For how long a request is tried again.

  char *url;
  push_pairs headers;
  push_pairs resource;                                        // Of a key's values, the last counts.
  const char *certificate, *client_certificate, *client_key;  // Paths, or null.
  uint64_t timeout_ms;
  bool is_compressed;
};

// The settings need a deinit whether or not this succeeds.
bool push_settings_finish(struct push_settings *settings, struct error *error);
void push_settings_deinit(struct push_settings *settings);

// Overwrites each header's value in a text that a server has sent.
void push_settings_hide_secrets(const struct push_settings *settings, char *text);
