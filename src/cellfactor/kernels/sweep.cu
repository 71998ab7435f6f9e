// The fused pass over the stored values of a CSR matrix. See Term and Sweep in _device.py.
//
// The values are cut at each row's start and at every multiple of `piece`, and one warp takes each stretch, so a long
// row is shared out among many warps. Stretches that begin inside a row go to `carry`, and `add_carries` sums them in
// order: there are no atomics, and a run repeats exactly.

constexpr unsigned WARP = 0xffffffffu;
constexpr int VALUE = 0, RATIO = 1;

template <int N> struct alignas(4 * N) Floats { float at[N]; };

// GROUP lanes share one stored value. Each holds CHUNKS vectors of VECTOR factors.
template <int VECTOR, int GROUP, int CHUNKS>
__global__ void sweep(const float* __restrict__ data, const int* __restrict__ indices, const int* __restrict__ indptr,
                      int n_rows, int n_stored, int piece, int term, float tiny, int n_factors,
                      const float* __restrict__ own, const float* __restrict__ other,
                      float* __restrict__ sums, float* __restrict__ carry,
                      double* __restrict__ losses, double* __restrict__ loss_carry) {
    using Vector = Floats<VECTOR>;
    const int lane = threadIdx.x % 32, member = lane % GROUP;
    const long long item = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
    const int n_cuts = (n_stored + piece - 1) / piece;
    if (item >= n_cuts + n_rows) return;

    int row, start, slot;
    if (item < n_cuts) {
        slot = item, start = slot * piece, row = 0;
        for (int above = n_rows; above - row > 1;) {
            const int middle = row + (above - row) / 2;
            if (indptr[middle] <= start) row = middle; else above = middle;
        }
        if (indptr[row] == start) return;
        sums = sums ? carry : nullptr, losses = losses ? loss_carry : nullptr;
    } else {
        slot = row = item - n_cuts, start = indptr[row];
    }
    const int stop = min(indptr[row + 1], (start / piece + 1) * piece);

    // Plain products of any width are split over the grid's second axis.
    const int first = (blockIdx.y * GROUP * CHUNKS + member) * VECTOR;
    Vector mine[CHUNKS] = {}, total[CHUNKS] = {};
#pragma unroll
    for (int c = 0; c < CHUNKS; c++) {
        const int factor = first + c * GROUP * VECTOR;
        if (term != VALUE && factor < n_factors) mine[c] = *(const Vector*)(own + (size_t)row * n_factors + factor);
    }

    double loss = 0;
    for (int base = start; base < stop; base += 32) {
        const bool inside = base + lane < stop;
        // The matrix is read once, so it should not push the factors out of the cache.
        const int column = inside ? __ldcs(indices + base + lane) : 0;
        const float value = inside ? __ldcs(data + base + lane) : 0.f;
        float own_weight = 0;
#pragma unroll(CHUNKS > 2 ? 4 : 8)
        for (int step = 0; step < GROUP; step++) {
            const float* gene = other + (size_t)__shfl_sync(WARP, column, step, GROUP) * n_factors;
            float weight = __shfl_sync(WARP, value, step, GROUP);
            Vector theirs[CHUNKS] = {};
#pragma unroll
            for (int c = 0; c < CHUNKS; c++) {
                const int factor = first + c * GROUP * VECTOR;
                if (factor < n_factors) theirs[c] = *(const Vector*)(gene + factor);
            }
            if (term != VALUE) {
                float fitted = 0;
#pragma unroll
                for (int i = 0; i < CHUNKS * VECTOR; i++)
                    fitted += mine[i / VECTOR].at[i % VECTOR] * theirs[i / VECTOR].at[i % VECTOR];
#pragma unroll
                for (int gap = GROUP / 2; gap > 0; gap /= 2) fitted += __shfl_xor_sync(WARP, fitted, gap);
                weight = term == RATIO ? __fdividef(weight, fitted + tiny) : (weight != 0 ? fitted : 0.f);
                if (member == step) own_weight = weight;
            }
#pragma unroll
            for (int i = 0; i < CHUNKS * VECTOR; i++)
                total[i / VECTOR].at[i % VECTOR] += weight * theirs[i / VECTOR].at[i % VECTOR];
        }
        if (losses && value != 0)
            loss += term == RATIO ? value * logf(own_weight) : (value - own_weight) * (value - own_weight);
    }

    if (losses) {
        for (int gap = 16; gap > 0; gap /= 2) loss += __shfl_xor_sync(WARP, loss, gap);
        if (lane == 0) losses[slot] = loss;
    }
    if (!sums) return;
#pragma unroll
    for (int c = 0; c < CHUNKS; c++) {
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
#pragma unroll
            for (int gap = 16; gap >= GROUP; gap /= 2) total[c].at[i] += __shfl_xor_sync(WARP, total[c].at[i], gap);
        const int factor = first + c * GROUP * VECTOR;
        if (lane < GROUP && factor < n_factors) *(Vector*)(sums + (size_t)slot * n_factors + factor) = total[c];
    }
}

__global__ void add_carries(const int* __restrict__ indptr, int n_rows, int piece, int n_factors,
                            float* __restrict__ sums, const float* __restrict__ carry,
                            double* __restrict__ losses, const double* __restrict__ loss_carry) {
    const long long at = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (at >= (long long)n_rows * n_factors) return;
    const int row = at / n_factors, factor = at % n_factors;
    const int first = indptr[row] / piece + 1, last = (indptr[row + 1] - 1) / piece;
    if (first > last) return;
    if (sums) {
        double total = sums[at];
        for (int cut = first; cut <= last; cut++) total += carry[(size_t)cut * n_factors + factor];
        sums[at] = total;
    }
    if (losses && factor == 0)
        for (int cut = first; cut <= last; cut++) losses[row] += loss_carry[cut];
}
