// The names of the classes that are made while a program runs, such as those of lambdas and
// proxies.
#pragma once

#include "src/base/buffer.h"

// Takes the numbers that differ between runs out of a name such as "shop/Cart$$Lambda$7".
void class_names_make_stable(struct buffer *name);
