"""The working likelihood of a quantile regression, in Stan. It reads a vector `mu`."""

from .program import Fragment, library


def declarations() -> list[Fragment]:
    """The function and the outcome's data. These come before the parameters' fragments."""
    data = """
        int<lower=1> N;
        real<lower=0, upper=1> tau;
        // An exact row is one piece. A censored row is shared among pieces that cover its set, by an
        // estimate of the outcome's distribution. Centres are on the scale of mu.
        int<lower=1> M;
        array[M] int<lower=1, upper=N> piece_row;
        vector[M] piece_centre;
        vector<lower=0>[M] piece_width;
        vector<lower=0>[M] piece_weight;
        // A loss is not a density, so there is no log_lik. This turns on the other generated quantities.
        int<lower=0, upper=1> with_log_lik;"""
    return [library("quantile"), Fragment(data=data)]


def statements(predictors: str) -> list[Fragment]:
    """The sum, given the statements that declare `mu`."""
    return [
        Fragment(
            transformed_data="""
                vector[M] piece_sharpness = inv(piece_width);
                vector[M] piece_size = piece_weight .* piece_width;""",
            model=f"""{predictors}
                // A working likelihood. stancens afterwards rescales the draws to a sandwich covariance.
                vector[M] z = (mu[piece_row] - piece_centre) .* piece_sharpness;
                target += smooth_check_sum(z, piece_size, tau);""",
        )
    ]
