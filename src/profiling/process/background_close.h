// Closes descriptors on other threads, since a close can wait for ever: for a hung file system, or
// for a socket that a stranger has sent us.
#pragma once

// Sets the descriptor to -1, and does nothing if it is so already.
void background_close(int *fd);

// First reads the byte that was peeked at, so that the peer reads an end and not a reset.
void background_close_after_peek(int *socket);
