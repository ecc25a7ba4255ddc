// Each line that ends in a comment makes one access to `a` or `s`, and says how it is kept in
// bounds. A line is built alone, as the body of `main`, with what is declared here.
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer A { uint a[]; };
layout(binding = 1) buffer D { uint data; float f; };
layout(binding = 2) uniform U { uint size; };
layout(push_constant) uniform P { uint n; uint m; uint k; int w; int dx; };
layout(constant_id = 0) const uint N = 4;
shared uint s[64];
uint inside(uint x) { if (x >= n) return 0; return 1; }
bool fits(int x) { if (x < 0) return false; return x < w; }
#define i gl_GlobalInvocationID.x
#define row gl_GlobalInvocationID.y
#define lid gl_LocalInvocationID.x

if (i < a.length()) a[i] = 1; // proved
if (int(i) >= 0 && int(i) < a.length()) a[i] = 1; // proved
for (int j = 0; j < a.length(); j++) a[j] = 1; // proved
for (int j = a.length() - 1; j >= 0; j--) a[j] = 1; // proved
uint j = data; if (j < a.length()) a[j] = 1; // proved
uint j = data, e = size; if (j < e && e <= a.length()) a[j] = 1; // proved
if (i > 0 && i <= a.length()) a[i - 1] = 1; // proved
s[lid] = 1; // proved
uint j = data; switch (j) { case 1: case 63: s[j] = 1; } // proved
s[63 - lid] = 1; // proved
s[data % 64] = 1; // proved
s[min(data, 63u)] = 1; // proved
for (uint d = 32; d > 0; d >>= 1) if (lid < d) s[lid + d] = 1; // proved
for (uint d = 1; d < 64; d *= 2) if (lid >= d) s[lid - d] = 1; // proved
for (uint j = 0; j < 64; j += 4) s[j + 3] = 1; // proved
for (uint j = 0; j + 3 < 64; j += 3) s[j + 3] = 1; // proved
for (uint j = n; j < n + 64; j++) s[j - n] = 1; // proved

a[i] = 1; // launch
a[3] = 1; // launch
if (i < n) a[i] = 1; // launch
if (i < size) a[i] = 1; // launch
if (row < m) for (uint j = 0; j < k; j++) a[row * k + j] = 1; // launch
if (i < n) a[i % k] = 1; // launch
if (i < n) a[n - 1 - i] = 1; // launch
if (i < n) for (uint j = 0; j <= i; j++) a[i - j] = 1; // launch
uint start = i * k; if (start < n) for (uint j = 0; j < min(k, n - start); j++) a[start + j] = 1; // launch
for (uint j = n; j > 0; j--) a[j - 1] = 1; // launch
for (int j = w - 1; j >= 0; j--) a[j] = 1; // launch
for (uint j = n; j-- != 0;) a[j] = 1; // launch
if (i != 0 && i < n) a[i - 1] = 1; // launch
for (uint j = 0; j != n; j++) a[j] = 1; // launch
if (i < m) for (uint j = 0, p = i; j < k; j++, p += m) a[p] = 1; // launch
for (uint j = i; j < n; j += gl_NumWorkGroups.x * 64) a[j] = 1; // launch
a[clamp(int(i) + dx, 0, w - 1)] = 1; // launch
uint x = i + dx; if (x < n) a[x] = 1; // launch
if (fits(int(i) + dx)) a[int(i) + dx] = 1; // launch
if (i < n && i != n - 1) a[i + 1] = 1; // launch
if (i >= n || i == 0 || i == n - 1) return; a[i - 1] = 1; // launch
if (i + 1 < n) a[i] = 1; // launch
a[data & 255] = 1; // launch
a[data % n] = 1; // launch
a[(i * 2654435761u) >> 22] = 1; // launch
s[N] = 1; // launch
s[lid + n] = 1; // guarded
a[7 % n] = 1; // launch

a[data] = 1; // guarded
uint j = data; switch (j) { case 99: f = 0; case 1: s[j] = 1; } // guarded
if (data < 9) { f = 0; a[data] = 1; } // guarded
uint j = data; if (j + 1 < a.length()) a[j] = 1; // guarded
if (!(f < 0 || f > 9)) a[int(f)] = 1; // guarded
a[7 % data] = 1; // guarded
a[1 << data] = 1; // guarded
a[i - 1] = 1; // guarded
s[lid + 1] = 1; // guarded
s[int(data) % 64] = 1; // guarded
int j = int(data); if (j < 64) s[j] = 1; // guarded
for (uint j = 16; j < 0xFFFFFFF0u; j += 0x7FFFFFFCu) s[j - 16] = 1; // guarded
for (uint j = 0; j <= 64; j++) s[j] = 1; // guarded
uint j = 0; while (j < 63 && data != j) j++; s[j] = 1; // guarded
uint j = data; if (j < 64 || n > 0) s[j] = 1; // guarded
for (uint j = 0, p = 0; j < 8; j++, p += data) a[p] = 1; // guarded
