// A library whose one function has the name and the frame size that its build gives.
#if !defined(ENTRY)
#define ENTRY entry_a
#define FRAME_BYTES 40
#endif

void ENTRY(void (*callback)(void));
void ENTRY(void (*callback)(void)) {
  volatile char locals[FRAME_BYTES] = {0};
  callback();
  locals[1] = locals[0];
}
