package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"mcplimit/policy/conf"
)

// Named returns the policies that count under a name, or under the only one if
// name is "". There are several if routes have written it in different ways.
func (s *Set) Named(name string) ([]*Policy, error) {
	byName := map[string][]*Policy{}
	for _, p := range slices.Concat(s.Loaded(), s.Inline()) {
		byName[p.Name] = append(byName[p.Name], p)
	}
	switch names := slices.Sorted(maps.Keys(byName)); {
	case len(names) == 0:
		return nil, errors.New("the filter has no policy yet")
	case name == "" && len(names) == 1:
		return byName[names[0]], nil
	case name == "":
		return nil, fmt.Errorf("the filter has several policies, so give --policy; %s", conf.Suggest("", names))
	case byName[name] == nil:
		return nil, fmt.Errorf("the filter has no policy %q; %s", name, conf.Suggest(name, names))
	}
	return byName[name], nil
}
