package valkeytest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Dump returns the commands that make the server's keys again, without their times to live.
func (s *Server) Dump() string {
	var out strings.Builder
	for _, key := range slices.Sorted(slices.Values(s.List("KEYS", "*"))) {
		command, values := "SET", []string{}
		switch s.Do("TYPE", key) {
		case "hash":
			command, values = "HSET", s.List("HGETALL", key)
		case "zset":
			command, values = "ZADD", s.List("ZRANGE", key, "0", "-1", "WITHSCORES")
			slices.Reverse(values) // ZADD takes each score first
		default:
			values = append(values, s.Do("GET", key))
		}
		fmt.Fprintf(&out, "%s\t%+q", command, key)
		for _, value := range values {
			fmt.Fprintf(&out, "\t%+q", value)
		}
		out.WriteString("\n")
	}
	return out.String()
}

// Restore replaces the server's keys by those of a dump.
func (s *Server) Restore(dump string) {
	s.Do("FLUSHALL")
	for line := range strings.Lines(dump) {
		words := strings.Split(strings.TrimSpace(line), "\t")
		for i := 1; i < len(words); i++ {
			word, err := strconv.Unquote(words[i])
			must(s.t, err)
			words[i] = word
		}
		s.Do(words...)
	}
}
