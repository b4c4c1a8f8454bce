#include "schema/analysis/apportion.h"

void apportion(int64_t amount, const int64_t *weights, int64_t *shares, size_t count)
{
    __int128 weight_left = 0;
    for (size_t i = 0; i < count; i++)
        weight_left += weights[i] > 0 ? weights[i] : 0;
    for (size_t i = 0; i < count; i++) {
        int64_t weight = weights[i] > 0 ? weights[i] : 0;
        shares[i] = weight_left ? (int64_t)((__int128)amount * weight / weight_left) : amount;
        amount -= shares[i];
        weight_left -= weight;
    }
}
