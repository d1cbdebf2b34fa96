# shellcheck shell=bash disable=SC2034,SC2154 # with-servers shares its variables

# It must come right after postgres, whose database it serves in transaction mode.
variable=ONCEMILL_TEST_PGBOUNCER_URL
url_format='postgres://postgres@%s/postgres?sslmode=disable'
deb_package=pgbouncer
install_hint='apt install pgbouncer, or brew install pgbouncer'
if [[ ${origin:-} == compose ]]; then
	container_port=6432
fi

find_installed() {
	local program
	program=$(PATH=$PATH:/usr/sbin command -v pgbouncer) && dirname "$program"
}

start() {
	local bin=$1 config=$work/pgbouncer.ini attempt target
	local url='^postgres(ql)?://([^:@/%]+)(:([^@%]+))?@([^:/]+)(:([0-9]+))?/([^?%]+)'
	[[ ${ONCEMILL_TEST_POSTGRES_URL:-} =~ $url ]] ||
		die "pgbouncer needs a PostgreSQL URL like postgres://USER[:PASSWORD]@HOST[:PORT]/DATABASE; or set $variable"
	target="host=${BASH_REMATCH[5]} port=${BASH_REMATCH[7]:-5432} dbname=${BASH_REMATCH[8]} user=${BASH_REMATCH[2]}"
	target+=${BASH_REMATCH[4]:+ password=${BASH_REMATCH[4]}}

	install -m 600 /dev/null "$config"
	if [[ $EUID -eq 0 ]]; then
		chmod 711 "$work"
		chown nobody "$config"
	fi
	for attempt in 1 2 3 4 5 6 7 8 9 10; do
		port=$((30000 + RANDOM % 2000))
		# The pool is small, so that a client's transactions meet different servers.
		printf '%s\n' '[databases]' "postgres = $target" '[pgbouncer]' 'listen_addr = 127.0.0.1' "listen_port = $port" \
			'unix_socket_dir =' 'auth_type = any' 'pool_mode = transaction' 'default_pool_size = 6' 'max_client_conn = 400' \
			'ignore_startup_parameters = extra_float_digits' 'log_connections = 0' 'log_disconnections = 0' >"$config"
		launch TERM 'process up' "${unprivileged[@]}" env LD_LIBRARY_PATH="$(echo "$bin"/../lib/*-linux-gnu*)" "$bin/pgbouncer" "$config" &&
			return 0
		grep -q 'already in use' "$log" || break
	done
	failed_to_start
}
