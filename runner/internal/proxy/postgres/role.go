package postgres

import (
	_ "embed"
	"encoding/hex"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

//go:embed role.sql
var roleQuery string

// parameterGrants is the part of the query that needs version 15 or later.
const parameterGrants = `UNION ALL SELECT 'pg_parameter_acl'::regclass, oid, 0, paracl FROM pg_parameter_acl`

// findWriteAccess returns one way in which the session's role can change something, such as
// "has INSERT on table public.orders", or "" if the catalog shows none.
func (s *session) findWriteAccess() (string, error) {
	grants := parameterGrants
	if s.majorVersion > 0 && s.majorVersion < 15 {
		grants = ""
	}
	sql := strings.NewReplacer("{{user}}", hex.EncodeToString([]byte(s.user)), "{{parameters}}", grants).Replace(roleQuery)
	if err := send(s.server, &pgproto3.Query{String: sql}); err != nil {
		return "", err
	}
	// The query always returns one row of one column, so an empty result never passes a role.
	var result string
	for {
		message, err := s.receive()
		if err != nil {
			return "", err
		}
		switch m := message.(type) {
		case *pgproto3.DataRow:
			if result != "" || len(m.Values) != 1 || len(m.Values[0]) == 0 {
				return "", errMalformed
			}
			result = string(m.Values[0])
		case *pgproto3.ReadyForQuery:
			switch result {
			case "":
				return "", errMalformed
			case "reads":
				return "", nil
			}
			return result, nil
		case *pgproto3.RowDescription, *pgproto3.CommandComplete, *pgproto3.ParameterStatus:
		default:
			return "", errMalformed
		}
	}
}
