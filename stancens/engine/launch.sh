#!/bin/sh
# cmdstanpy runs this script as if it were the compiled model. It runs the real one, which is the link
# `model` beside the data, and records its messages, process id and exit status there for process.py.

chain=
for argument; do
    case $argument in
        file=*/data.json) folder=${argument#file=}; folder=${folder%data.json} ;;
        id=*) chain=_${argument#id=} ;;
        num_chains=*) chain= ;;
    esac
done
cd "$folder" || exit
read -r STAN_NUM_THREADS <threads
export STAN_NUM_THREADS

for argument; do
    # CmdStan splits its arguments at commas, so the folder's own name stays out of them.
    while [ "${argument#*"$folder"}" != "$argument" ]; do
        argument=${argument%%"$folder"*}${argument#*"$folder"}
    done
    # It reads inits_2.json for inits.json in chain 2, but only if it runs several chains.
    [ "$argument" = init=inits.json ] && argument=init=inits$chain.json
    shift
    set -- "$@" "$argument"
done

# The id is recorded before the link is followed. Whoever removes the link, and then kills what is
# recorded, therefore misses nothing.
/bin/sh -c 'echo running $$ >"$0" && exec ./model "$@"' "process.$$" "$@" >"log.$$" 2>&1
status=$?
echo ended $status >"process.$$"
[ $status = 0 ] || command -p tail "log.$$"
exit $status
