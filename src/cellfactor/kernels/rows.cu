// Kernels on dense arrays, with one warp for each row. Their contracts are in _device.py.

constexpr unsigned WARP = 0xffffffffu;

__global__ void descend(const float* __restrict__ factor, const float* __restrict__ gram,
                        const float* __restrict__ target, const float* __restrict__ ridge,
                        int n_rows, int n_factors, int n_sweeps, float tiny, float* __restrict__ out) {
    extern __shared__ float shared[];
    const int lane = threadIdx.x % 32;
    const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
    if (row >= n_rows) return;
    // Each lane reads and writes only the values whose number it has modulo 32, so no barrier is needed.
    float* values = shared + threadIdx.x / 32 * n_factors;
    for (int k = lane; k < n_factors; k += 32) values[k] = factor[row * n_factors + k];
    for (int pass = 0; pass < n_sweeps; pass++)
        for (int k = 0; k < n_factors; k++) {
            float slope = 0;
            for (int j = lane; j < n_factors; j += 32) slope += j == k ? 0.f : gram[k * n_factors + j] * values[j];
            for (int gap = 16; gap > 0; gap /= 2) slope += __shfl_xor_sync(WARP, slope, gap);
            const float pull = target[row * n_factors + k] - slope;
            if (lane == k % 32) values[k] = fmaxf(pull / (gram[k * n_factors + k] + ridge[row] + tiny), 0.f);
        }
    for (int k = lane; k < n_factors; k += 32) out[row * n_factors + k] = values[k];
}

// The sorted list lives in registers: lane i holds the i-th smallest, so `count` is at most 32.
__global__ void smallest(const float* __restrict__ products, const float* __restrict__ offsets,
                         int n_rows, int n_columns, int count, int* __restrict__ places, float* __restrict__ values) {
    const int lane = threadIdx.x % 32;
    const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
    if (row >= n_rows) return;
    const float infinity = __int_as_float(0x7f800000);
    float held = infinity, worst = infinity;
    int held_place = 0;
    for (int first = 0; first < n_columns; first += 128) {
        float candidates[4];  // several loads in flight, since most runs hold no candidate
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int column = first + 32 * i + lane;
            candidates[i] = column < n_columns ? offsets[column] - products[row * n_columns + column] : infinity;
        }
#pragma unroll
        for (int i = 0; i < 4; i++)
            for (unsigned hits = __ballot_sync(WARP, candidates[i] < worst); hits; hits &= hits - 1) {
                const int source = __ffs(hits) - 1;
                const float value = __shfl_sync(WARP, candidates[i], source), before = __shfl_up_sync(WARP, held, 1);
                const int before_place = __shfl_up_sync(WARP, held_place, 1);
                if (value < held) {
                    const bool shifted = lane > 0 && value < before;
                    held = shifted ? before : value, held_place = shifted ? before_place : first + 32 * i + source;
                }
                worst = __shfl_sync(WARP, held, count - 1);
            }
    }
    if (lane < count) places[row * count + lane] = held_place, values[row * count + lane] = held;
}

__global__ void densify(const float* __restrict__ data, const int* __restrict__ indices,
                        const int* __restrict__ indptr, int n_rows, int n_columns, float* __restrict__ out) {
    const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
    if (row >= n_rows) return;
    for (int at = indptr[row] + threadIdx.x % 32; at < indptr[row + 1]; at += 32)
        out[row * n_columns + indices[at]] = data[at];
}

__global__ void damp(const float* __restrict__ counts, const float* __restrict__ shapes, int n_rows, int n_columns,
                     float* __restrict__ fitted, double* __restrict__ losses) {
    const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
    if (row >= n_rows) return;
    double loss = 0;
#pragma unroll 4
    for (int column = threadIdx.x % 32; column < n_columns; column += 32) {
        const long long at = row * n_columns + column;
        const float above = counts[at] + shapes[column], ratio = above / (fitted[at] + shapes[column]);
        fitted[at] = ratio;
        loss += above * logf(ratio);
    }
    for (int gap = 16; gap > 0; gap /= 2) loss += __shfl_xor_sync(WARP, loss, gap);
    if (threadIdx.x % 32 == 0) losses[row] = loss;
}
