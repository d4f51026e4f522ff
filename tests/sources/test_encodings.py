"""Sources as editors save them, and as people paste them, mean what clean ones do."""

import harness

SOURCE = """\
// Größe
#define FACTOR \\
    3
kernel void scale(float a<>, out float b<>) { b = a * FACTOR; }
int main(void) { float a<2>; scale(a, a); return __LINE__; }
"""


class Encodings(harness.TestCase):
    def compiled(self, content):
        """The generated C, without the lines that repeat the source's comment."""
        self.write("m.sk", content)
        text = self.skc("m.sk", "-O0", "--emit=c").stdout
        return [line.split() for line in text.strip().splitlines() if "Gr" not in line]

    def test_each_form_gives_the_same_c(self):
        clean = self.compiled(SOURCE)
        windows = SOURCE.replace("\n", "\r\n")
        forms = {
            "CRLF": windows.encode(),
            "CR": SOURCE.replace("\n", "\r").encode(),
            "byte-order mark": windows.encode("utf-8-sig"),
            "UTF-16": windows.encode("utf-16"),
            "UTF-16BE with a mark": ("\ufeff" + SOURCE).encode("utf-16-be"),
            "UTF-16LE with none": SOURCE.encode("utf-16-le"),
            "Latin-1": SOURCE.encode("latin-1"),
            "no last newline": SOURCE.rstrip().encode(),
            "tabs": SOURCE.replace("    ", "\t").encode(),
            "space after a backslash": SOURCE.replace("\\", "\\ ").encode(),
            "non-breaking spaces": SOURCE.replace("    3", "\xa03")
            .replace("int main", "int\xa0main")
            .encode(),
            "Latin-1 non-breaking space": SOURCE.replace("a * F", "a\xa0* F").encode("latin-1"),
        }
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(self.compiled(content), clean)

    def test_curly_quotes_are_named(self):
        self.write("m.sk", "int main(void) { puts(\u201chello\u201d); }\n")
        errors = self.skc("m.sk", status=1).stderr
        self.assertIn('m.sk:1:23: error: this is a curly quote; type " instead', errors)

    def test_colour_codes_are_named(self):
        self.write("m.sk", "\033[32mkernel\033[0m void f(out float b<>) { b = 1; }\n")
        self.assertIn("m.sk:1:1: error: this is a terminal's", self.skc("m.sk", status=1).stderr)

    def test_binary_data_is_refused(self):
        self.write("m.sk", b"\x7fELF\x02\x01\x01\x00\x00")
        self.assertIn("'m.sk' is not a text file", self.skc("m.sk", status=1).stderr)

    def test_the_caret_follows_tabs(self):
        self.write("m.sk", "kernel void f(out float b<>) {\n\tb =\t@1;\n}\n")
        lines = self.skc("m.sk", status=1).stderr.splitlines()
        self.assertEqual(lines[2].index("^"), lines[1].index("@"))
