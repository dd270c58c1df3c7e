// The program of a helper process.
#pragma once

// Every program that unwinds calls this first. In a helper it never returns.
void helper_main_if_asked(int argc, char **argv);
