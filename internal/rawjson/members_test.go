package rawjson

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// wideObject returns an object of n keys, followed by more members.
func wideObject(n int, more string) gjson.Result {
	var members strings.Builder
	for i := range n {
		fmt.Fprintf(&members, `"k%d":0,`, i)
	}
	return gjson.Parse("{" + members.String() + more + "}")
}

func TestReadingOneMemberTakesNoMoreMemoryForMoreKeys(t *testing.T) {
	allocations := func(keys int) float64 {
		object := wideObject(keys, `"limit":5`)
		return testing.AllocsPerRun(2, func() {
			if value, err := readMember(object, "limit"); value.Raw != "5" || err != nil {
				t.Errorf("got %q, %v", value.Raw, err)
			}
		})
	}
	if few, many := allocations(maxKeys), allocations(50_000); many > few {
		t.Errorf("%v allocations grew to %v", few, many)
	}
}

func TestAMemberThatIsReadMustBeUnambiguousAmongAnyNumberOfKeys(t *testing.T) {
	for _, keys := range []int{0, 20, maxKeys - 1, maxKeys, 1000} {
		for _, more := range []string{`"limit":null,"limit":9`, `"limit":1,"l\u0069mit":9`, `"limit":1,"LIMIT":9`} {
			if _, err := readMember(wideObject(keys, more), "limit"); err == nil {
				t.Errorf("%s passes after %d keys", more, keys)
			}
		}
	}
}

func TestTheProtocolsObjectsAreCheckedWholeOrRefused(t *testing.T) {
	for keys, want := range map[int]string{20: "twice", maxKeys - 1: "twice", maxKeys: "more than 256 members"} {
		if err := Members(wideObject(keys, `"k17":1`), nil, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("after %d keys: got %v, want %q", keys, err, want)
		}
	}
	if err := Members(wideObject(maxKeys-1, `"last":1`), nil, nil); err != nil {
		t.Error(err)
	}
}

func TestEqualNumbersHaveOneDecimalSpelling(t *testing.T) {
	for want, spellings := range map[string]string{
		"0": "0 -0 0.0 0e9", "10": "10 1e1 10.00 100E-1", "-1.5": "-1.50 -15e-1", "0.001": "1e-3 0.0010", "0.25": "25e-2",
		"12345678901234567891": "12345678901234567891 1.2345678901234567891e+19", "1e999": "1e999 10e998",
	} {
		for number := range strings.FieldsSeq(spellings) {
			if got := Decimal(number); got != want {
				t.Errorf("%s: got %s, want %s", number, got, want)
			}
		}
	}
}
