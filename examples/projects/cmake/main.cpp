// Smooths a spike that lies in a std::vector, and measures its area.
#include "filter.sk.h"
#include "measure.sk.h"

#include <iostream>
#include <memory>
#include <vector>

using Stream = std::unique_ptr<sk_stream, decltype(&sk_stream_release)>;

static Stream wrap(std::vector<float> &values)
{
    sk_stream *stream = nullptr;
    const int64_t extent = static_cast<int64_t>(values.size());
    sk_stream_wrap_host(&stream, nullptr, SK_FLOAT, 1, &extent, nullptr, values.data());
    return {stream, sk_stream_release};
}

int main()
{
    std::vector<float> spike{0, 0, 8, 0, 0}, smoothed(spike.size());
    const Stream source = wrap(spike), target = wrap(smoothed);
    float area = 0;
    filter_smooth(source.get(), target.get());
    measure_area(target.get(), &area);

    for (const float value : smoothed)
        std::cout << value << ' ';
    std::cout << "area " << area << '\n';
}
