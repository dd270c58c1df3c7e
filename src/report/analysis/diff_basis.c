// Finds the code that did not change. From the leaves of the call tree up, stacks whose weights
// moved by one factor are merged into groups, so that a function with many light callees is judged
// as surely as one with none. The reference is among the groups that are left at the root.
#include <math.h>

#include "src/report/analysis/diff_verdict.h"

// Two groups stay apart if their factors differ by so many standard deviations more than chance.
#define DEVIATIONS_APART 1.2
// A stack's vote is its share up to this, so that several which agree outvote one heavy stack.
#define MAX_VOTE 0.1
#define LONE_VOTES (1.5 * MAX_VOTE)  // Fewer are those of one heavy stack and its light callees.
// A group with this part of the most votes is as likely to be the unchanged one.
#define RIVAL_VOTES 0.67
// A group that kept its amount shows that the work was the same, if it has this share of a side.
// Against a single stack the second is enough, given the samples to be sure of it.
#define STEADY_SHARE 0.1
#define SMALL_STEADY_SHARE 0.03
#define STEADY_DEVIATIONS 2
// A factor this near to one is taken for one.
#define SAME_AMOUNT 0.05
enum { LEAST_SAMPLES = 10, SMALL_STEADY_SAMPLES = 50 };

// Groups are in lists, by their index in an array. Zero ends a list.
struct group {
  double weights[SIDE_COUNT];
  double votes;
  uint32_t next;
};

static double share_of(const struct diff_basis *basis, const struct group *group, enum side side) {
  return group->weights[side] / (double)MAX(basis->whole.of[side], 1);
}

static double samples_of(const struct diff_basis *basis, const struct group *group,
                         enum side side) {
  return share_of(basis, group, side) * (double)basis->samples[side] / (1 + basis->repeats[side]);
}

static double fewer_samples_of(const struct diff_basis *basis, const struct group *group) {
  return MIN(samples_of(basis, group, SIDE_NEW), samples_of(basis, group, SIDE_OLD));
}

static double factor_of(const struct group *group) {
  return group->weights[SIDE_NEW] / group->weights[SIDE_OLD];
}

static double factor_variance_of(const struct diff_basis *basis, const struct group *group) {
  return 1 / samples_of(basis, group, SIDE_NEW) + 1 / samples_of(basis, group, SIDE_OLD);
}

static struct group group_of(const struct diff_basis *basis, struct weights weights) {
  struct group group = {.weights = {(double)weights.of[0], (double)weights.of[1]}};
  double share = (share_of(basis, &group, SIDE_NEW) + share_of(basis, &group, SIDE_OLD)) / 2;
  group.votes = MIN(share, MAX_VOTE);
  return group;
}

// Compares the parts of their samples that are new, which works where a side has none.
static bool are_alike(const struct diff_basis *basis, const struct group *a,
                      const struct group *b) {
  double new_a = samples_of(basis, a, SIDE_NEW), all_a = new_a + samples_of(basis, a, SIDE_OLD);
  double new_b = samples_of(basis, b, SIDE_NEW), all_b = new_b + samples_of(basis, b, SIDE_OLD);
  if (all_a == 0 || all_b == 0) return true;
  double part = (new_a + new_b) / (all_a + all_b), spread = part * (1 - part);
  double variance = spread * (1 / all_a + 1 / all_b) + 2 * pow(DIFF_DRIFT * spread, 2);
  // Light groups are many, and the furthest of N lies some sqrt(2 ln N) deviations out by chance.
  double count = (double)(basis->samples[SIDE_NEW] + basis->samples[SIDE_OLD]) / MIN(all_a, all_b);
  return fabs(new_a / all_a - new_b / all_b) <=
         (DEVIATIONS_APART + sqrt(2 * log(count))) * sqrt(variance);
}

// Each joins the heaviest group that it is like. Joining the nearest would sort noise into groups.
static void merge_into(const struct diff_basis *basis, struct group *groups, uint32_t from,
                       uint32_t *into) {
  for (uint32_t id = from, next; id; id = next) {
    struct group *group = &groups[id], *like = NULL;
    next = group->next;
    for (uint32_t other = *into; other; other = groups[other].next)
      if ((!like || groups[other].votes > like->votes) && are_alike(basis, group, &groups[other]))
        like = &groups[other];
    if (like) {
      for (int side = 0; side < SIDE_COUNT; side++) like->weights[side] += group->weights[side];
      like->votes += group->votes;
    } else {
      group->next = *into;
      *into = id;
    }
  }
}

struct grouping {
  struct group *groups;
  uint32_t first;
  double common_share;  // How much of the two sides is in groups that both have.
};

// Merges the groups that have grown alike, and drops those that are new, gone or too light to tell.
static void finish_grouping(const struct diff_basis *basis, struct grouping *grouping,
                            uint32_t list) {
  merge_into(basis, grouping->groups, list, &grouping->first);
  for (uint32_t *link = &grouping->first; *link;) {
    struct group *group = &grouping->groups[*link];
    if (fewer_samples_of(basis, group) < LEAST_SAMPLES) {
      *link = group->next;
      continue;
    }
    grouping->common_share +=
        MIN(share_of(basis, group, SIDE_NEW), share_of(basis, group, SIDE_OLD));
    link = &group->next;
  }
}

static bool group_stacks(const struct diff_basis *basis, const struct call_tree *tree,
                         struct grouping *grouping) {
  AUTO_FREE uint32_t *lists = calloc(tree->nodes.count, sizeof *lists);
  struct group *groups = grouping->groups = calloc(tree->nodes.count, sizeof *groups);
  if (!lists || !groups) return false;
  for (uint32_t id = tree->nodes.count - 1; id; id--) {
    const struct call_node *node = &tree->nodes.items[id];
    groups[id] = group_of(basis, node->self);
    merge_into(basis, groups, id, &lists[id]);
    merge_into(basis, groups, lists[id], &lists[node->parent]);
  }
  finish_grouping(basis, grouping, lists[0]);
  return true;
}

static bool group_functions(const struct diff_basis *basis, const struct call_tree *tree,
                            struct grouping *grouping) {
  size_t count;
  AUTO_FREE struct function_sum *sums = call_tree_sum(tree, 0, SUM_FUNCTIONS, 0, &count);
  struct group *groups = grouping->groups = calloc(count + 1, sizeof *groups);
  if (!sums || !groups) return false;
  uint32_t list = 0;
  for (uint32_t id = 1; id <= count; id++) {
    groups[id] = group_of(basis, sums[id - 1].self);
    merge_into(basis, groups, id, &list);
  }
  finish_grouping(basis, grouping, list);
  return true;
}

static bool shows_same_work(const struct diff_basis *basis, const struct group *group,
                            double most_votes) {
  double share = MAX(share_of(basis, group, SIDE_NEW), share_of(basis, group, SIDE_OLD));
  bool is_enough =
      share >= STEADY_SHARE || (share >= SMALL_STEADY_SHARE && most_votes < LONE_VOTES &&
                                fewer_samples_of(basis, group) >= SMALL_STEADY_SAMPLES);
  double deviation = sqrt(factor_variance_of(basis, group) + 2 * pow(DIFF_DRIFT, 2));
  return is_enough && fabs(log(factor_of(group))) <= STEADY_DEVIATIONS * deviation;
}

static void choose_scale(struct diff_basis *basis, const struct grouping *grouping) {
  const struct group *groups = grouping->groups, *chosen = NULL;
  double most_votes = 0;
  for (uint32_t id = grouping->first; id; id = groups[id].next)
    most_votes = MAX(most_votes, groups[id].votes);
  double total_change =
      fabs((double)basis->whole.of[SIDE_NEW] / (double)MAX(basis->whole.of[SIDE_OLD], 1) - 1);
  size_t rivals = 0;
  for (uint32_t id = grouping->first; id; id = groups[id].next) {
    const struct group *group = &groups[id];
    // Equal totals suggest recordings for a fixed time. A slower function then crowds the rest out,
    // and to be within the noise of their old amounts proves nothing.
    if (shows_same_work(basis, group, most_votes) &&
        (total_change > DIFF_DRIFT || fabs(factor_of(group) - 1) <= SAME_AMOUNT))
      return;
    if (group->votes < RIVAL_VOTES * most_votes) continue;
    rivals++;
    // Of two readings, we take that in which something became slower: it costs more to miss.
    if (!chosen || factor_of(group) < factor_of(chosen)) chosen = group;
  }
  if (!chosen || fabs(factor_of(chosen) - 1) <= SAME_AMOUNT) return;
  // A lone stack among code that is new or gone agrees with nothing.
  if (rivals == 1 && chosen->votes < LONE_VOTES &&
      MIN(share_of(basis, chosen, SIDE_NEW), share_of(basis, chosen, SIDE_OLD)) < 0.5)
    return;
  basis->scale = factor_of(chosen);
  basis->scale_variance = factor_variance_of(basis, chosen);
  basis->is_ambiguous = rivals > 1;
  basis->is_by_share =
      total_change > DIFF_EQUAL_LENGTH && fabs(basis->scale - 1) > DIFF_EQUAL_LENGTH;
}

static bool find_unread(struct diff_basis *basis, const struct call_tree *tree) {
  size_t count;
  AUTO_FREE struct function_sum *sums = call_tree_sum(tree, 0, SUM_FUNCTIONS, 0, &count);
  for (size_t i = 0; sums && i < count; i++) {
    if (!text_starts_with(call_tree_name(tree, sums[i].function), "[unread ")) continue;
    for (int side = 0; side < SIDE_COUNT; side++)
      basis->unread[side] += call_tree_percent(tree, sums[i].total, side) / 100;
  }
  return sums;
}

bool diff_basis_find(struct diff_basis *basis, const struct profile *profiles,
                     const struct view *views) {
  AUTO_CALL_TREE struct call_tree tree = {0};
  for (int side = 0; side < SIDE_COUNT; side++) {
    struct view view = views[side];
    view.group = GROUP_NONE;
    view.columns[0] = COLUMN_NONE;
    view.by_line = false;
    view.unfolded = NULL;
    if (!profiles[SIDE_NEW].is_imported && !profiles[SIDE_OLD].is_imported)
      view.frames = FRAMES_LANGUAGE;
    if (!call_tree_add(&tree, &profiles[side], &view, side)) return false;
  }
  if (!call_tree_finish(&tree)) return false;
  *basis = (struct diff_basis){tree.nodes.items[0].total, .scale = 1};
  memcpy(basis->samples, tree.samples, sizeof basis->samples);
  for (int side = 0; side < SIDE_COUNT; side++)
    basis->repeats[side] = (double)profiles[side].repeats / (double)MAX(profiles[side].samples, 1);
  struct grouping stacks = {0}, functions = {0};
  bool is_done = find_unread(basis, &tree) && group_stacks(basis, &tree, &stacks) &&
                 group_functions(basis, &tree, &functions);
  // If an outer function has another name in the new build, hardly any stack is in both.
  if (is_done)
    choose_scale(basis, stacks.common_share >= functions.common_share / 10 ? &stacks : &functions);
  free(stacks.groups);
  free(functions.groups);
  return is_done;
}
