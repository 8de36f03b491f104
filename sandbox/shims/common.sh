# The first stage of a shell shim. Every shell and script passes through here, so it uses builtins only.
# A -c call that is not beneath a recorded one goes on to shim.py, and all else to the real shell.

# The kernel gives a script its path in place of argv[0]. Whoever found the PATH shim asked by name.
case $0 in
'/opt/orca/bin/'*) _orca_name=${0##*/} ;;
*) _orca_name=$0 ;;
esac

_orca_command='' _orca_prompt='' _orca_value='' _orca_operands=$#
for _orca_word do
    case $_orca_value$_orca_word in
    - | --) _orca_operands=$((_orca_operands - 1)); break ;;
    --rcfile | --init-file | --emulate) _orca_value=next ;;
    --*) ;;
    [-+]*)
        case $_orca_word in -*c*) _orca_command=yes ;; esac
        case $_orca_word in -*[is]*) _orca_prompt=yes ;; esac
        case $_orca_word in *[oO]*) _orca_value=next ;; esac
        ;;
    *) [ "$_orca_value" ] || break; _orca_value='' ;;
    esac
    _orca_operands=$((_orca_operands - 1))
done

# The two marks of a recorded shell's descendants are set by mark_nested() in shim.py.
_orca_record=''
if [ "$_orca_command" ] && [ -z "${ORCA_NESTED_SHELL-}" ] && [ -r "$_orca_run/shim.pyc" ]; then
    _orca_mark=''
    [ -r /proc/self/coredump_filter ] && read -r _orca_mark </proc/self/coredump_filter
    case $_orca_mark in *1??) ;; *) _orca_record=yes ;; esac
fi

# This bash has rewritten its option lists, if they were exported, and dropped the prompts.
_orca_options=''
if [ "$_orca_stage" = bash ]; then
    { compgen -e SHELLOPTS || compgen -e BASHOPTS; } >/dev/null 2>&1 && _orca_options=yes
    [ "$_orca_operands" = 0 ] && _orca_prompt=yes
fi

if [ "$_orca_record" ]; then
    # Python will ignore these two signals and may set LC_CTYPE, so find out now how they stood.
    # A signal that was ignored when a shell started cannot be trapped.
    _orca_pipe=ignored _orca_xfsz=ignored
    trap _orca_pipe=default PIPE
    trap _orca_xfsz=default XFSZ
    kill -s PIPE $$
    kill -s XFSZ $$
    trap - PIPE XFSZ
    set -- "$_orca_run/python" -I -S "$_orca_run/shim.pyc" \
        "$_orca_pipe" "$_orca_xfsz" "${LC_CTYPE+=}${LC_CTYPE-}" "$_orca_real" "$_orca_name" "$@"
elif [ "$_orca_command$_orca_operands" = yes1 ] && [ "$_orca_stage$_orca_options" != bash ]; then
    set -- "$_orca_real" "$@" "$_orca_name" # No `exec -a` on this path; the word after a command is its $0.
else
    set -- "$_orca_real" "$@"
fi
[ "$_orca_stage" = bash ] || exec "$@"

if [ "$_orca_options$_orca_prompt" ] && [ -r /proc/self/environ ]; then
    while IFS='' read -r -d '' _orca_word; do
        case $_orca_word in
        PS1=* | PS2=*) export "$_orca_word" ;;
        SHELLOPTS=* | BASHOPTS=*) set -- "$_orca_word" "$@" ;;
        esac
    done </proc/self/environ
fi
if [ "$_orca_options" ]; then
    export -n SHELLOPTS BASHOPTS
    exec /usr/bin/env "$@"
fi
[ "$_orca_record" ] && exec "$@"
exec -a "$_orca_name" "$@"
