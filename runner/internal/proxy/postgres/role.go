package postgres

import (
	_ "embed"
	"encoding/hex"
	"strings"
)

//go:embed role.sql
var roleQuery string

// parameterGrants is for version 15 and later.
const parameterGrants = `UNION ALL SELECT 'pg_parameter_acl'::regclass, oid, 0, paracl FROM pg_parameter_acl`

// Writes returns one way in which the session's role can change something, such as
// "has INSERT on table public.orders", or nothing if the catalog shows none.
func (s *Session) Writes() (string, error) {
	grants := parameterGrants
	if s.version > 0 && s.version < 15 {
		grants = ""
	}
	sql := strings.NewReplacer("{{user}}", hex.EncodeToString([]byte(s.user)), "{{parameters}}", grants).Replace(roleQuery)
	if err := (message{query, text(sql)}).send(s.Server); err != nil {
		return "", err
	}
	// The query gives one row of one column, so that silence is never taken for a no.
	const header = 2 + 4
	var verdict string
	for {
		switch m, err := s.next(); {
		case err != nil:
			return "", err
		case m.kind == dataRow && len(m.body) > header && verdict == "":
			verdict = string(m.body[header:])
		case m.kind == ready && verdict == "reads":
			return "", nil
		case m.kind == ready && verdict != "":
			return verdict, nil
		case m.kind != rowDescription && m.kind != commandComplete && m.kind != parameterStatus:
			return "", errGarbled
		}
	}
}
