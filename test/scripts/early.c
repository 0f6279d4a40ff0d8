/*
 * early.c
 *	  Starts AddressSanitizer before any other library.  Left to the first malloc, it
 *	  starts inside p11-kit's call of newlocale, and the next setlocale hangs.
 */
extern void __asan_init(void);

__attribute__((constructor)) static void
start(void)
{
	__asan_init();
}
