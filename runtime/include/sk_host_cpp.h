/* The macros of sk_host.h that depend on the language, for host code in C++. What they point at are
 * temporaries, which last until the end of the call that they are arguments of. */
#ifndef SK_HOST_CPP_H
#define SK_HOST_CPP_H

#include <type_traits>

template <typename T> struct sk_host_traits {
    static sk_type of(const char *name)
    {
        return std::is_enum<T>::value && sizeof(T) == sizeof(int) ? sk_type(SK_INT)
                                                                  : sk_struct_type(name, sizeof(T));
    }
};

#define SK_HOST_NUMBER(T, code)                                                                    \
    template <> struct sk_host_traits<T> {                                                         \
        static sk_type of(const char *)                                                            \
        {                                                                                          \
            return code;                                                                           \
        }                                                                                          \
    };
#define SK_HOST_VECTORS(name, NAME, code, T)                                                       \
    SK_HOST_NUMBER(sk_##name##2, SK_##NAME##2)                                                     \
    SK_HOST_NUMBER(sk_##name##3, SK_##NAME##3)                                                     \
    SK_HOST_NUMBER(sk_##name##4, SK_##NAME##4)
SK_EACH_VECTOR_STEM(SK_HOST_VECTORS)
SK_HOST_NUMBER(bool, SK_BOOL)
SK_HOST_NUMBER(char, SK_CHAR)
SK_HOST_NUMBER(signed char, SK_CHAR)
SK_HOST_NUMBER(unsigned char, SK_UCHAR)
SK_HOST_NUMBER(short, SK_SHORT)
SK_HOST_NUMBER(unsigned short, SK_USHORT)
SK_HOST_NUMBER(int, SK_INT)
SK_HOST_NUMBER(unsigned, SK_UINT)
SK_HOST_NUMBER(long, SK_LONG)
SK_HOST_NUMBER(unsigned long, SK_ULONG)
SK_HOST_NUMBER(long long, SK_LONG)
SK_HOST_NUMBER(unsigned long long, SK_ULONG)
SK_HOST_NUMBER(float, SK_FLOAT)
SK_HOST_NUMBER(double, SK_DOUBLE)
SK_HOST_NUMBER(sk_fixed, SK_FIXED)
SK_HOST_NUMBER(sk_shortfixed, SK_SHORTFIXED)

template <typename T> sk_type sk_host_type_at(const volatile T *, const char *name)
{
    return sk_host_traits<T>::of(name);
}
#define SK_HOST_TYPE_AT(pointer, name) sk_host_type_at(pointer, name)

template <typename T> sk_host_value sk_host_value_of(const T &value)
{
    return {sk_host_type_at(&value, 0), &value};
}
#define SK_HOST_VALUE(...) sk_host_value_of(__VA_ARGS__)

struct sk_host_extents {
    int64_t sk_numbers[5];
    template <typename... T> sk_host_extents(T... numbers) : sk_numbers{int64_t(numbers)...}
    {
    }
    operator const int64_t *() const
    {
        return sk_numbers;
    }
};
#define SK_HOST_EXTENTS(...) sk_host_extents(__VA_ARGS__)

/* In order with the file's other initialisers, which may give the extents or use the stream. */
#define SK_HOST_AT_START(name)                                                                     \
    static void name();                                                                            \
    static const int name##_has_run SK_HOST_UNUSED = (name(), 0);                                  \
    static void name()

/* For a view outside any block. A block declares a space for each of its views. */
inline sk_view_space *sk_host_space_in(sk_view_space &&space)
{
    return &space;
}
#define SK_HOST_SPACE sk_host_space_in(sk_view_space())

template <typename T, typename... Parts> T sk_host_make(const char *name, Parts... parts)
{
    const sk_host_value list[] = {parts..., {SK_NO_TYPE, 0}};
    T vector = {};
    sk_host_construct(&vector, sk_host_type_at(&vector, name), name, list);
    return vector;
}
#define SK_HOST_CONSTRUCT(T, ...) sk_host_make<T>(#T, __VA_ARGS__)

/* C++ cannot cast to a union, so `(fixed)byte` goes through this. */
template <typename T> struct sk_host_cast {
    T sk_value;
    sk_host_cast(T value) : sk_value(value)
    {
    }
    sk_host_cast(decltype(T::x) bits) : sk_value{bits}
    {
    }
    operator T() const
    {
        return sk_value;
    }
};

template <typename T> const void *sk_host_address(const T &value)
{
    return &value;
}
#define SK_HOST_STRUCT(T, ...) sk_host_address<T>(__VA_ARGS__)

template <typename T> sk_half sk_host_half(sk_half (*sk_round)(float), T number)
{
    return std::is_same<T, sk_half>::value ? sk_half(number) : sk_round(float(number));
}
#define SK_HOST_HALF(...) sk_host_half(sk_half_from_float, __VA_ARGS__)
#define SK_HOST_BFLOAT16(...) sk_host_half(sk_bfloat16_from_float, __VA_ARGS__)

inline sk_host_place sk_host_place_of(sk_stream *stream)
{
    return {SK_NO_TYPE, 0, stream};
}

template <typename T, typename = typename std::enable_if<!std::is_pointer<T>::value &&
                                                         !std::is_const<T>::value>::type>
sk_host_place sk_host_place_of(T &variable)
{
    return {sk_host_type_at(&variable, 0), (void *)&variable, 0};
}
#define SK_HOST_PLACE(...) sk_host_place_of(__VA_ARGS__)

template <typename T> sk_stream *sk_host_stream_of(const T &stream)
{
    static_assert(std::is_convertible<T, const sk_stream *>::value, SK_HOST_NOT_A_STREAM);
    return (sk_stream *)stream;
}
#define SK_HOST_STREAM(...) sk_host_stream_of(__VA_ARGS__)

template <typename T> sk_stream *sk_host_table_of(sk_stream **, uint8_t, const T &stream)
{
    static_assert(std::is_convertible<T, const sk_stream *>::value, SK_HOST_NOT_A_TABLE);
    return (sk_stream *)stream;
}

template <typename T, size_t N>
sk_stream *sk_host_table_of(sk_stream **slot, uint8_t ushort_as, const T (&array)[N])
{
    typedef typename std::remove_all_extents<T>::type Element;
    return sk_host_table(slot, ushort_as, sk_host_type_at((Element *)0, 0),
                         sk_host_extents(1 + std::rank<T>::value, N, std::extent<T, 0>::value,
                                         std::extent<T, 1>::value, std::extent<T, 2>::value),
                         array);
}
#define SK_HOST_GATHER(slot, rank, ushort_as, ...) sk_host_table_of(&slot, ushort_as, __VA_ARGS__)

#endif
