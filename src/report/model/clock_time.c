#include "src/report/model/clock_time.h"

#include <ctype.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/macros.h"

enum { DAY_SECONDS = 24 * 60 * 60, FIRST_YEAR = 70, LAST_YEAR = 300 };  // Years count from 1900.

// 01/02/2027 is not among these, since it means another day in other countries.
static const char *const dates[] = {"%Y-%m-%d",  "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y",
                                    "%b %d, %Y", "%b %d %Y", "%d %b",    "%b %d"};
static const char *const times[] = {"%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S", "%H:%M"};

static const char *skip_separators(const char *text) {
  text += strspn(text, " ,_\t");
  if (!strncasecmp(text, "at ", 3)) return text + 3;
  return text + (toupper((unsigned char)*text) == 'T' && isdigit((unsigned char)text[1]));
}

static bool take_word(const char **text, const char *word) {
  size_t length = strlen(word);
  if (!length || strncasecmp(*text, word, length) != 0 || isalnum((unsigned char)(*text)[length]))
    return false;
  *text += length;
  return true;
}

// A format does not fit if it would take an hour for a year, or stop inside a number or a word.
static bool take_format(const char **text, const char *const *formats, size_t count,
                        struct tm *fields) {
  for (size_t i = 0; i < count; i++) {
    struct tm tried = *fields;
    const char *end = strptime(*text, formats[i], &tried);
    if (!end || *end == ':' || isdigit((unsigned char)*end) || tried.tm_year < FIRST_YEAR ||
        tried.tm_year > LAST_YEAR)
      continue;
    *fields = tried;
    *text = end;
    return true;
  }
  return false;
}

static bool take_date(const char **text, time_t now, struct clock_time *time) {
  bool is_yesterday = take_word(text, "yesterday");
  if (!is_yesterday && !take_word(text, "today"))
    return take_format(text, dates, COUNT_OF(dates), &time->fields);
  struct tm day;
  localtime_r(&now, &day);
  day.tm_mday -= is_yesterday;
  timegm(&day);
  time->fields.tm_year = day.tm_year;
  time->fields.tm_mon = day.tm_mon;
  time->fields.tm_mday = day.tm_mday;
  return true;
}

static bool take_time(const char **text, struct clock_time *time) {
  if (!take_format(text, times, COUNT_OF(times), &time->fields)) return false;
  if ((**text != '.' && **text != ',') || !isdigit((unsigned char)(*text)[1])) return true;
  for (uint32_t unit = NS_PER_S / 10; isdigit((unsigned char)*++*text); unit /= 10)
    time->nanoseconds += unit * (**text - '0');
  return true;
}

// The local zone has a name for summer and one for winter, which tell an hour that comes twice.
static bool take_zone(const char **text, struct clock_time *time) {
  static const char *const offset[] = {"%z"};
  if (!strncasecmp(*text, "UTC", 3) || !strncasecmp(*text, "GMT", 3)) {
    *text += 3;
    time->fields.tm_gmtoff = 0;
    if (**text == '+' || **text == '-') take_format(text, offset, 1, &time->fields);
    return time->has_zone = true;
  }
  if (take_format(text, offset, 1, &time->fields)) return time->has_zone = true;
  for (int is_summer = 0; is_summer < 2; is_summer++) {
    if (!take_word(text, tzname[is_summer])) continue;
    time->fields.tm_isdst = is_summer;
    return true;
  }
  return false;
}

// Such as "now", "5 minutes ago" or "@1798848000".
static bool parse_moment(const char *text, time_t now, struct clock_time *time) {
  static const struct {
    const char *name;
    int seconds;
  } units[] = {{"seconds", 1}, {"secs", 1},     {"minutes", 60},
               {"mins", 60},   {"hours", 3600}, {"days", DAY_SECONDS}};
  char *rest;
  double number = strtod(text + (*text == '@'), &rest),
         seconds = strcasecmp(text, "now") ? -1 : (double)now;
  if (*text == '@' && !*rest) seconds = number;
  rest += strspn(rest, " ");
  size_t length = strcspn(rest, " ");
  for (size_t i = 0; i < COUNT_OF(units) && isdigit((unsigned char)*text); i++)
    if (length && !strncasecmp(rest, units[i].name, length) && !strcasecmp(rest + length, " ago"))
      seconds = (double)now - number * units[i].seconds;
  if (!(seconds >= 1 && seconds < 0x1p33)) return false;
  time_t whole = (time_t)seconds;
  *time = (struct clock_time){true, true, true,
                              .nanoseconds = (uint32_t)((seconds - (double)whole) * 1e9)};
  return gmtime_r(&whole, &time->fields);
}

static bool is_real_day(struct tm fields) {
  int day = fields.tm_mday;
  fields.tm_sec = 0;
  timegm(&fields);
  return fields.tm_mday == day;
}

bool clock_time_parse(const char *text, time_t now, struct clock_time *time) {
  static const char *const weekday[] = {"%a"}, *const year[] = {"%Y"};
  tzset();
  text += strspn(text, " \t");
  if (parse_moment(text, now, time)) return true;
  struct tm today;
  localtime_r(&now, &today);
  // A year that is too late for a recording shows later that none was given.
  *time = (struct clock_time){.fields = {.tm_mday = 1, .tm_year = LAST_YEAR, .tm_isdst = -1}};
  bool has_weekday = take_format(&text, weekday, 1, &time->fields), has_zone = false;
  while (*(text = skip_separators(text))) {
    if (!time->has_date && (time->has_date = take_date(&text, now, time))) continue;
    if (!time->has_time && (time->has_time = take_time(&text, time))) continue;
    if (!has_zone && clock_time_is_set(time) && (has_zone = take_zone(&text, time))) continue;
    if (!time->has_date || time->fields.tm_year != LAST_YEAR ||
        !take_format(&text, year, 1, &time->fields))
      return false;
  }
  if (time->fields.tm_year == LAST_YEAR)
    time->fields.tm_year = today.tm_year - (time->fields.tm_mon > today.tm_mon);
  return (time->has_date || (time->has_time && !has_weekday)) && is_real_day(time->fields);
}

uint64_t clock_time_resolve(const struct clock_time *time, uint64_t near_ns, int days) {
  struct tm fields = time->fields, near;
  long offset = time->has_zone ? fields.tm_gmtoff : 0;
  if (!time->has_date) {
    time_t seconds = (time_t)(near_ns / NS_PER_S) + offset;
    (time->has_zone ? gmtime_r : localtime_r)(&seconds, &near);
    fields.tm_year = near.tm_year;
    fields.tm_mon = near.tm_mon;
    fields.tm_mday = near.tm_mday;
  }
  fields.tm_mday += days;
  time_t seconds = time->has_zone ? timegm(&fields) - offset : mktime(&fields);
  return MAX(seconds, 1) * NS_PER_S + time->nanoseconds;
}

struct clock_text clock_time_format(const char *format, uint64_t time_ns) {
  struct clock_text result = {""};
  time_t seconds = (time_t)(time_ns / NS_PER_S);
  struct tm fields;
  tzset();
  if (localtime_r(&seconds, &fields)) strftime(result.text, sizeof result.text, format, &fields);
  return result;
}
