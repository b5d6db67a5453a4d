# start.sh SOCKET COMMAND...: runs a command with $DOKIMI_PROXY_URL, a loopback port that leads to a unix socket.
here=${0%/*}
socket=$1
shift
if ! port=$(perl "$here/forward.pl" "$socket" 2>/dev/null || python3 -I -S "$here/forward.py" "$socket"); then
  echo "The sandbox needs perl or python3, to forward the agent's model calls." >&2
  exit 125
fi
export DOKIMI_PROXY_URL="http://127.0.0.1:$port"
export ANTHROPIC_BASE_URL="$DOKIMI_PROXY_URL" OPENAI_BASE_URL="$DOKIMI_PROXY_URL/v1" OPENAI_API_BASE="$DOKIMI_PROXY_URL/v1"
exec "$@"
