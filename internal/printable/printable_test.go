package printable

import "testing"

func TestNamesStayAsTheyAreWritten(t *testing.T) {
	for _, name := range []string{
		"山田\u3000太郎", "علی\u200cرضا", "👩\u200d🎨", "❤\ufe0f\u200d🔥", "ශ්\u200dරී", "Zoe\u0308",
		"🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
	} {
		if got := Line(name); got != name {
			t.Errorf("%q is shown as %s", name, got)
		}
	}
}

func TestWhatCouldHideOrActIsEscaped(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb": `a\nb`, "\x1b[2J": `\x1b[2J`, "a\u202eb": `a\u202eb`, "an\u200dn": `an\u200dn`, "\u200c": `\u200c`,
		"山\u200b田": `山\u200b田`, "a\U000e0067": `a\U000e0067`, "👩\u200d\u200d": "👩\u200d" + `\u200d`,
	} {
		if got := Line(text); got != want {
			t.Errorf("%q is shown as %s", text, got)
		}
	}
}

func TestAValueThatCouldPassForSeveralIsQuoted(t *testing.T) {
	for value, want := range map[string]string{
		"ann": "ann", `a\b`: `a\b`, "a, b": `"a, b"`, `a"\`: `"a\"\\"`, "\x1b": `"\x1b"`, "\xff": `"\xff"`,
		"山田\u3000太郎": "\"山田\u3000太郎\"", "👩\u200d🎨": "👩\u200d🎨",
	} {
		if got := Value(value); got != want {
			t.Errorf("%q is shown as %s", value, got)
		}
	}
}
