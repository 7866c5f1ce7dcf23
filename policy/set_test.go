package policy

import (
	"fmt"
	"sync"
	"testing"
)

func TestNumbersAreRestoredAndTextIsLeftAlone(t *testing.T) {
	for sent, want := range map[string]string{
		`{"a":[1e+05,-1.2e+08,5e-07,7],"1e+06":"1e+06","b":"\"1e+06"}`:         `{"a":[100000,-120000000,0.0000005,7],"1e+06":"1e+06","b":"\"1e+06"}`,
		`{"a":{"default":"0.5","max":1},"b":{"default":"3000000000","min":0}}`: `{"a":{"default":0.5,"max":1},"b":{"default":3000000000,"min":0}}`,
		`{"a":{"default":"7","max":9},"b":{"default":"1.0","max_length":3}}`:   `{"a":{"default":"7","max":9},"b":{"default":"1.0","max_length":3}}`,
	} {
		if got := asWritten(sent); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func inlineText(rate int) string {
	return fmt.Sprintf(`{"rules":[{"name":"calls","rate":"%d/s"}]}`, rate)
}

func TestRequestsThatBringAPolicyTogetherCompileItOnce(t *testing.T) {
	set := NewSet(100)
	for rate := range 50 {
		picked := make([]*Policy, 8)
		var requests sync.WaitGroup
		for i := range picked {
			requests.Go(func() { picked[i], _ = set.Pick(inlineText(rate), nil) })
		}
		requests.Wait()
		for _, p := range picked {
			if p == nil || p != picked[0] {
				t.Fatalf("one text gave the policies %p and %p", p, picked[0])
			}
		}
	}
}

func TestAPolicyPushedOutOfTheSetComesBackUnderItsName(t *testing.T) {
	set := NewSet(1)
	before, _ := set.Pick(inlineText(1), nil)
	other, _ := set.Pick(inlineText(2), nil)
	after, _ := set.Pick(inlineText(1), nil)
	if before == after || before.Name != after.Name || other.Name == after.Name || len(set.Inline()) != 1 {
		t.Errorf("got %q, %q and %q, with %d kept", before.Name, other.Name, after.Name, len(set.Inline()))
	}
}
