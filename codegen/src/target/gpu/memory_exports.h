/* Why no GPU can be used, or null if one can. */
const char* flowprobe_device_problem(void);
/* Device memory for arguments, also in an emulated build. They return null or an error code on failure. */
void* flowprobe_device_alloc(size_t bytes);
int flowprobe_device_copy(void* to, const void* from, size_t bytes, int to_device);
void flowprobe_device_free(void* memory);
