package starter

import (
	"fmt"
	"slices"
	"strings"
)

// shortDescription is the max_description that is suggested.
const shortDescription = 500

// listTokens estimates how much of a model's context the tool list takes.
func (s *Server) listTokens() int {
	return s.sum(func(t Tool) int { return t.Bytes }) / bytesPerToken
}

func (s *Server) sum(of func(Tool) int) (total int) {
	for _, t := range s.Tools {
		total += of(t)
	}
	return total
}

// catalogSettings returns the lines of a catalog section that would make a large list
// smaller, each with what it saves. It returns nil for a list that clients take as it is.
func (s *Server) catalogSettings() (lines []string) {
	if s.listTokens() <= chatGPTTokens && len(s.Tools) <= cursorTools {
		return nil
	}
	suggest := func(setting string, saves func(Tool) int) {
		const leastShare = 50 // A setting must save a fiftieth of the list.
		tokens := s.sum(saves) / bytesPerToken
		if tokens > s.listTokens()/leastShare {
			lines = append(lines, fmt.Sprintf("%s  # saves about %d tokens", setting, tokens))
		}
	}
	suggest("drop: [outputSchema]", func(t Tool) int { return t.OutputSchemaBytes })
	suggest(fmt.Sprint("max_description: ", shortDescription), func(t Tool) int {
		return max(t.DescriptionLength-shortDescription, 0)
	})
	deprecated := groupBy(s.Tools, func(t Tool) bool { return t.Deprecated })
	if deprecated == nil {
		return append(lines, `hide: ["*_v1"]  # an example: name the tools that your callers do not need`)
	}
	hide := "hide: " + list("    ", deprecated[0].Tools) + "  # their descriptions say that they are deprecated"
	return slices.Concat(lines, strings.Split(hide, "\n"))
}
