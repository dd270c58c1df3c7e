// The program of a helper process.
#pragma once

// Every program that unwinds calls this first. It returns unless the process is a helper.
void helper_main_if_asked(int argc, char **argv);
